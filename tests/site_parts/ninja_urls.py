from django.urls import path

from app.ninja_api import api

urlpatterns = [path("", api.urls)]
