import asyncio

from livebot.live.tasks import Tasks


async def test_work_that_fails_or_hangs_holds_up_no_other_in_a_task_that_is_used_again():
    tasks, faults, done = Tasks(), [], []

    async def work(number):
        if number % 3 == 0:
            raise ValueError(number)
        await (asyncio.Future() if number == 4 else asyncio.sleep(0))
        done.append(number)

    for number in range(9):
        tasks.start(work(number), faults.append)
        for _ in range(3):
            await asyncio.sleep(0)
    assert (done, [fault.args[0] for fault in faults]) == ([1, 2, 5, 7, 8], [0, 3, 6])
    assert tasks
    tasks.close()
    await tasks.drained()


async def test_closing_runs_nothing_that_was_handed_over_and_leaves_no_task():
    tasks, ran, before = Tasks(), [], asyncio.all_tasks()

    async def work(name):
        ran.append(name)

    tasks.start(work("first"), ran.append)
    await tasks.drained()
    tasks.start(work("for the waiting task"), ran.append)
    tasks.start(work("for a new task"), ran.append)
    tasks.close()
    tasks.start(work("late"), ran.append)
    await asyncio.sleep(0)
    assert (ran, bool(tasks), asyncio.all_tasks()) == (["first"], False, before)
