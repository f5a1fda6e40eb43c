from django import forms
from django.http import HttpResponse
from django.urls import include, path
from django_select2.forms import ModelSelect2Widget
from django_select2.views import AutoResponseView

from board.models import Tag
from django_snowflake.middleware import keep_json_numbers


def choose(request, how):
    widget = ModelSelect2Widget(search_fields=["name__icontains"], data_view=how)
    body = {"tag": forms.ModelChoiceField(Tag.objects.all(), widget=widget)}
    form = type("Form", (forms.Form,), body)(request.GET or None)
    if form.is_bound:
        return HttpResponse(form.cleaned_data["tag"].name if form.is_valid() else "Rejected")
    jquery = '<script src="/static/admin/js/vendor/jquery/jquery.js"></script>'
    return HttpResponse(f"{jquery}{form.media}<form>{form}<button>Choose</button></form>")


urlpatterns = [
    path("choose/<how>", choose),
    path("exact.json", AutoResponseView.as_view(), name="exact"),
    path("numbers.json", keep_json_numbers(AutoResponseView.as_view()), name="numbers"),
    path("", include("config.urls")),
]
