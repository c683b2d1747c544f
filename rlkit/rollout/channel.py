"""Whole messages over a socket."""

import socket

_HEADER = 8  # bytes that give a message's length


class Channel:
    """Takes one system call for a short message, where `multiprocessing` takes two."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
        self.socket = end
        #: What has been read beyond the last message. Polling the socket does not show it.
        self.unread = b""

    def send(self, message: bytes) -> None:
        self.socket.sendall(len(message).to_bytes(_HEADER) + message)

    def receive(self) -> bytes:
        """The next message, or EOFError once the other end has hung up."""
        data = self.unread or self.socket.recv(4096)
        if len(data) < _HEADER:
            data = self._extended(data, _HEADER)
        end = _HEADER + int.from_bytes(data[:_HEADER])
        if len(data) < end:
            data = self._extended(data, end)
        self.unread = data[end:]
        return data[_HEADER:end]

    def _extended(self, data: bytes, size: int) -> bytes:
        whole = bytearray(data)
        while len(whole) < size:
            if not (more := self.socket.recv(min(size - len(whole), 2**20))):
                raise EOFError
            whole += more
        return bytes(whole)
