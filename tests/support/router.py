class Router:
    """Sends every model to the database that the running test is about."""

    alias = "default"

    def db_for_read(self, model, **hints):
        return Router.alias

    db_for_write = db_for_read
