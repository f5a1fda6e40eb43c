from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from .models import Note, Post, Tag


def index(request: HttpRequest) -> HttpResponse:
    layout = Post._meta.pk.layout
    parts = [[name, getattr(layout, f"{name}_bits")] for name in ("time", *layout.order)]
    context = {
        "layout": {"epoch": layout.epoch, "tickMs": layout.tick_ms, "parts": parts},
        "tags": Tag.objects.all(),
    }
    return render(request, "board/index.html", context)


@require_POST
def share(request: HttpRequest) -> HttpResponse:
    form = modelform_factory(Note, fields=["text"])(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest("A note needs 1 to 280 characters. Go back and change it.")
    return redirect(form.save())


def note(request: HttpRequest, public_id: str) -> HttpResponse:
    found = get_object_or_404(Note, public_id=public_id)
    return render(request, "board/note.html", {"note": found})
