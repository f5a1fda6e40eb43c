"""Readings from an NTP server on loopback that loses or turns away some questions."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import ntplib
import pytest

from django_snowflake import SnowflakeError
from django_snowflake.doctor.clocks import read_ntp


def read(strata):
    """The server answers each question with the next stratum, or for None not at all."""

    def serve():
        for stratum in strata:
            question, client = server.recvfrom(256)
            answer = ntplib.NTPPacket(version=4, mode=4)
            answer.stratum = stratum
            answer.recv_timestamp = answer.tx_timestamp = ntplib.system_to_ntp_time(time.time())
            if stratum is not None:
                data = answer.to_data()
                server.sendto(data[:24] + question[40:48] + data[32:], client)

    with socket.socket(type=socket.SOCK_DGRAM) as server, ThreadPoolExecutor(1) as thread:
        server.bind(("127.0.0.1", 0))
        server.settimeout(5)
        thread.submit(serve)
        return read_ntp(f"127.0.0.1:{server.getsockname()[1]}", 2, 0)


@pytest.mark.parametrize("strata", [[None, 2, 2, 2], [2, 2, 2, None], [0, 0, 2, 0]])
def test_one_sound_answer_is_enough(strata):
    reading = read(strata)
    assert reading.stratum == 2
    assert abs(reading.offset_ms) <= reading.error_ms + 1


def test_without_one_the_cause_is_named():
    with pytest.raises(SnowflakeError, match="not synchronized"):
        read([0, None, 16, 0])
