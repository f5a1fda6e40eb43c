from django.contrib import admin
from django.urls import path

from django_snowflake.admin import add_pool_page

other = admin.AdminSite(name="other")
add_pool_page(admin.site)
add_pool_page(other, allow=lambda request: request.user.username == "ops")
urlpatterns = [path("admin/", admin.site.urls), path("other/", other.urls)]
