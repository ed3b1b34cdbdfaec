"""What a live runner records of a strategy's exit orders, and shows back to it."""

from tests.support.stage import staged


def remember(stage, seen):
    stage.every_bar = lambda env: seen.append(env.get_exit_order_list())


@staged
async def test_shares_that_make_a_whole_leave_no_lot_step_over(stage):
    await stage.start()
    await stage.go_long(1.07)
    await stage.bar(lambda env: [env.place_exit_order(price, 1 / 3) for price in (101, 102, 103)])
    remember(stage, seen := [])
    await stage.bar()
    assert [(order.price, order.quantity) for order in seen[0]] == [(101, 0.35), (102, 0.36), (103, 0.36)]


@staged
async def test_an_exit_order_is_moved_and_cancelled_apart_from_entries(stage):
    await stage.start()
    await stage.go_long(1)
    ids = []
    await stage.bar(lambda env: ids.extend(env.place_exit_order(price, 0.5) for price in (101, 102)))
    await stage.bar(
        lambda env: (env.cancel_all_orders(), env.cancel_order(ids[0]), env.modify_order_price(ids[1], 104))
    )
    remember(stage, seen := [])
    await stage.bar()
    await stage.bar(lambda env: env.close_position())
    await stage.bar()
    assert [[(order.id, order.price) for order in orders] for orders in seen] == [[(ids[1], 104)], []]


@staged
async def test_an_exit_order_with_nothing_to_close_is_rejected(stage):
    await stage.start()
    await stage.bar(lambda env: env.place_exit_order(101))
    await stage.go_long(1)
    await stage.bar(lambda env: env.place_exit_order(102, 0.001))
    assert stage.heard == [("rejected", 101), ("entry", 1), ("rejected", 102)]


@staged
async def test_a_take_profit_can_be_removed(stage):
    await stage.start()
    await stage.go_long(1, take_profit=110)
    assert stage.resting("take_profit") == [(110, 1)]
    await stage.bar(lambda env: env.set_take_profit(env.get_position().id, None))
    assert stage.resting("take_profit") == []
