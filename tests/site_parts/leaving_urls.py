from django.urls import path
from rest_framework import generics, serializers

from app.models import Note


class NoteSerializer(serializers.ModelSerializer):
    class Meta:
        model = Note
        fields = ["id", "post"]


view = generics.ListAPIView.as_view(
    queryset=Note.objects.order_by("pk"), serializer_class=NoteSerializer
)
urlpatterns = [path("notes/", view)]
