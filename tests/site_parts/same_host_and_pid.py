import os
import socket

os.getpid = lambda: 1
socket.gethostname = lambda: "web"
