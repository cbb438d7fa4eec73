"""The fence around these tests. Only mocks lie behind it here, so nothing is sent even if it gives way."""

import socket
from unittest import mock

import pytest

from tests.servers.fence import Fence
from tests.servers.web import serving


@pytest.fixture
def network():
    """Stands in for each call that would leave the process."""
    behind = mock.Mock()
    with (
        mock.patch.multiple(socket.socket, connect=behind.connect, connect_ex=behind.connect_ex),
        mock.patch("socket.getaddrinfo", behind.getaddrinfo),
    ):
        yield behind


@pytest.mark.parametrize("method", ["connect", "connect_ex"])
def test_a_port_that_was_not_opened_inside_it_is_refused_and_fails_the_test(method, server, network):
    with (
        pytest.raises(AssertionError, match="Tried to reach"),
        Fence().raised(),
        socket.socket() as client,
        pytest.raises(RuntimeError),
    ):
        getattr(client, method)(server.server_address)
    assert network.mock_calls == []


def test_another_name_is_not_looked_up(network):
    with pytest.raises(AssertionError, match="Tried to reach"), Fence().raised(), pytest.raises(RuntimeError):
        socket.getaddrinfo(mock.sentinel.host, None)
    assert network.mock_calls == []


def test_a_server_that_was_started_inside_it_can_be_reached(network):
    with Fence().raised(), serving() as server, socket.socket() as client:
        client.connect(server.server_address)
    network.connect.assert_called_once_with(client, server.server_address)
