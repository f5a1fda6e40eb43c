from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from .models import Note, Post, Tag


def index(request: HttpRequest) -> HttpResponse:
    layout = Post._meta.pk.layout
    parts = [[name, getattr(layout, f"{name}_bits")] for name in ("time", *layout.order)]
    context = {
        "layout": {"epoch": layout.epoch, "tickMs": layout.tick_ms, "parts": parts},
        "tags": Tag.objects.all(),
    }
    return render(request, "board/index.html", context)


def share(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return redirect("/")
    form = modelform_factory(Note, fields=["text"])(request.POST)
    if not form.is_valid():
        problem = "A note needs 1 to 280 characters besides spaces. Go back and change it."
        return render(request, "board/note.html", {"problem": problem}, status=400)
    return redirect(form.save())


def mistyped_link(request: HttpRequest) -> HttpResponse:
    """Forgive what copying does to a link, such as capitals or a full stop at its end."""
    found = Note.objects.filter(public_id__iexact=request.path).first()
    return redirect(found) if found else note(request, "")


def note(request: HttpRequest, public_id: str) -> HttpResponse:
    if found := Note.objects.filter(public_id=public_id).first():
        return render(request, "board/note.html", {"note": found})
    problem = "There is no note at this address. Check that you have the whole link."
    return render(request, "board/note.html", {"problem": problem}, status=404)
