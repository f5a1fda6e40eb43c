import os

from django.apps import apps
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application

from django_snowflake import next_id

application, asgi = get_wsgi_application(), get_asgi_application()
apps.get_model("app.Post")()
if os.environ["ISSUE_AT_IMPORT"]:
    next_id()
