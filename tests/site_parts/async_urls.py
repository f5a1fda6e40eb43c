from django.http import HttpResponse
from django.urls import path

from app.models import Post


async def view(request):
    post = Post()
    id_ = post.id
    await post.asave()
    return HttpResponse(str(id_))


urlpatterns = [path("", view)]
