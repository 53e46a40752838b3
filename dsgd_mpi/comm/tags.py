"""The kinds of message that go from one rank to another. Every tag from LINKS up belongs to an exchange."""

OBJECT, FAILURE, CALL, ANSWER, WAITING, PROBE, STREAM, LINKS = range(8)
