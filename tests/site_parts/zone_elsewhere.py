class Router:
    def allow_migrate(self, db, app_label, **hints):
        return (db == "other") == (app_label == "zone")
