from gevent import monkey

monkey.patch_all()  # Django needs it too.
