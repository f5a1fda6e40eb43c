from django.contrib import admin
from django.urls import path

from django_snowflake.admin import add_pool_page

site, other = admin.AdminSite(), admin.AdminSite(name="other")
add_pool_page(site)
add_pool_page(other, allow=lambda request: request.user.username == "ops")
urlpatterns = [path("admin/", site.urls), path("other/", other.urls)]
