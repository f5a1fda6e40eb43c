import os
import threading
import time

from django.db import transaction
from django.http import JsonResponse
from django.urls import path

from app.models import Note, Order, Post
from django_snowflake import status


def write(request):
    Post.objects.exists()  # With ATOMIC_REQUESTS, the transaction now holds its connection.
    time.sleep(float(request.GET.get("pause", 0.002)))
    for model in (Post, Note, Order):
        model.objects.create()
    return JsonResponse({"pid": os.getpid(), "mode": status().mode})


@transaction.non_atomic_requests
def nothing(request):
    return JsonResponse({"mode": status().mode, "ready": status().ready})


@transaction.non_atomic_requests
async def on_the_loop(request):
    """Say whether reading the IDs made this thread wait."""
    sleeps, sleep, loop = [], time.sleep, threading.get_ident()
    time.sleep = lambda seconds: sleeps.append(threading.get_ident()) or sleep(seconds)
    try:
        ids = Post().id, Order().number
    finally:
        time.sleep = sleep
    return JsonResponse({"waits": sleeps.count(loop), "mode": status().mode, "ids": ids})


urlpatterns = [path("write", write), path("nothing", nothing), path("loop", on_the_loop)]
