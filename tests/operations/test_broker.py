from wiremark.service.settings import Settings
from wiremark.workers.broker import TASK, make_app


def test_the_file_broker_keeps_nothing_but_messages_and_skips_empty_ones(home):
    app = make_app(Settings.load())
    (home / "broker/0.cpu.bulk.msg").touch()
    app.send_task(TASK, (7,), queue="cpu.bulk")
    with app.connection_for_read() as connection:
        queue = app.amqp.queues["cpu.bulk"](connection.default_channel)
        queue.declare()
        assert queue.get(no_ack=True).payload[0] == [7]
    assert list((home / "broker").iterdir()) == []
