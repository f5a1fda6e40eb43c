from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from .models import Post, Tag


def index(request: HttpRequest) -> HttpResponse:
    layout = Post._meta.pk.layout
    parts = [[name, getattr(layout, f"{name}_bits")] for name in ("time", *layout.order)]
    context = {
        "layout": {"epoch": layout.epoch, "tickMs": layout.tick_ms, "parts": parts},
        "tags": Tag.objects.all(),
    }
    return render(request, "board/index.html", context)
