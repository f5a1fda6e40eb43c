from django.urls import path

from app import nested, public_ninja

urlpatterns = [*nested.urlpatterns, path("ninja/", public_ninja.api.urls)]
