// SPDX-License-Identifier: GPL-2.0
/* The handlers, threads and tasklets that perf-irq is checked against. */

#include <linux/delay.h>
#include <linux/sched.h>
#include <linux/sched/signal.h>

#include "irq_lab.h"

#define CREATE_TRACE_POINTS
#include "lab_trace.h"

struct lab_action lab_actions[LAB_ACTIONS];

#ifdef CONFIG_ARM64
/* In assembly, so that its whole length is known: 2 * bare_turns + 3. */
irqreturn_t lab_bare_handler(int irq, void *data);
asm(".pushsection .text\n"
    ".global lab_bare_handler\n"
    ".type lab_bare_handler, %function\n"
    "lab_bare_handler:\n"
    "	ldr x2, [x1]\n"
    "1:	subs x2, x2, #1\n"
    "	b.ne 1b\n"
    "	mov w0, #0\n"
    "	ret\n"
    ".size lab_bare_handler, . - lab_bare_handler\n"
    ".popsection");
#else
static irqreturn_t lab_bare_handler(int irq, void *data)
{
	spin(((struct lab_action *)data)->options.work);
	return IRQ_NONE;
}
#endif

void lab_mark(unsigned long count)
{
	unsigned long i;

	for (i = 0; i < count; i++)
		trace_lab_mark(i);
}

static void raise_other(unsigned long id)
{
	if (id < LAB_ACTIONS && lab_actions[id].line)
		lab_raise(&lab_actions[id]);
}

/* By the one clock that an NMI handler may read. */
void lab_spin_for(unsigned long microseconds)
{
	u64 end = ktime_get_mono_fast_ns() + (u64)microseconds * NSEC_PER_USEC;

	while (ktime_get_mono_fast_ns() < end)
		spin(100);
}

static void note_thread(struct task_struct **task)
{
	if (in_task() && str_has_prefix(current->comm, "irq/"))
		*task = current;
}

static irqreturn_t lab_handler(int irq, void *data)
{
	struct lab_action *action = data;
	const struct lab_options *options = &action->options;
	bool ours = lab_is_pending(action);

	note_thread(&action->tasks[0]);
	lab_mark(options->marks);
	if (ours)
		raise_other(options->nest);
	spin(options->work);
	if (options->functions)
		lab_call_functions();
	if (++action->calls == options->slow_at)
		lab_spin_for(options->slow_us);
	if (!ours)
		return IRQ_NONE;

	lab_acknowledge(action);
	if (options->deny)
		return IRQ_NONE;
	action->handled++;
	if (options->tasklet)
		tasklet_schedule(&action->tasklet);
	if (options->queue)
		lab_queue_work();
	if (options->poll)
		lab_schedule_poll();
	return options->threaded ? IRQ_WAKE_THREAD : IRQ_HANDLED;
}

void lab_sleep_for(unsigned long microseconds, unsigned int state)
{
	ktime_t time = (u64)microseconds * NSEC_PER_USEC;

	if (microseconds) {
		set_current_state(state);
		schedule_hrtimeout(&time, HRTIMER_MODE_REL);
	}
}

static irqreturn_t lab_thread(int irq, void *data)
{
	struct lab_action *action = data;
	const struct lab_options *options = &action->options;

	note_thread(&action->tasks[1]);
	if (options->threaded == 2)
		lab_acknowledge(action);
	spin(options->thread / 2);
	lab_sleep_for(options->nap_us, TASK_INTERRUPTIBLE);
	lab_sleep_for(options->block_us, TASK_UNINTERRUPTIBLE);
	lab_mark(options->marks);
	if (options->functions)
		lab_call_functions();
	spin(options->thread / 2);
	action->thread_runs++;
	return IRQ_HANDLED;
}

static void lab_tasklet(struct tasklet_struct *tasklet)
{
	struct lab_action *action = from_tasklet(action, tasklet, tasklet);
	const struct lab_options *options = &action->options;
	unsigned long switches = current->nivcsw;

	spin(options->tasklet / 2);
	raise_other(options->inner);
	if (options->wake)
		complete(&action->woken);
	lab_mark(options->marks);
	if (options->functions)
		lab_call_functions();
	spin(options->tasklet / 2);
	action->preempted += READ_ONCE(current->nivcsw) != switches;
	action->tasklet_runs++;
}

static enum hrtimer_restart lab_timer(struct hrtimer *timer)
{
	struct lab_action *action = container_of(timer, struct lab_action, timer);

	lab_raise(action);
	hrtimer_forward_now(timer, action->period);
	return HRTIMER_RESTART;
}

int lab_request(struct lab_action *action, struct lab_line *line)
{
	const struct lab_options *options = &action->options;
	irq_handler_t handler = options->bare ? lab_bare_handler : lab_handler;
	unsigned long flags = IRQF_SHARED;
	int error;

	action->bit = ffz(line->bits);
	if (action->bit >= 32)
		return -ENOSPC;
	if (options->threaded == 2) {
		handler = NULL;
		flags |= IRQF_ONESHOT;
	}
	if (options->no_thread)
		flags |= IRQF_NO_THREAD;
	tasklet_setup(&action->tasklet, lab_tasklet);
	init_completion(&action->woken);
	hrtimer_setup(&action->timer, lab_timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);

	action->line = line;
	error = request_threaded_irq(line->irq, handler, options->threaded ? lab_thread : NULL,
				     flags, action->name, action);
	if (error)
		action->line = NULL;
	else
		__set_bit(action->bit, &line->bits);
	return error;
}

void lab_free(struct lab_action *action)
{
	hrtimer_cancel(&action->timer);
	/* A level that nobody is left to acknowledge would get the line disabled. */
	lab_acknowledge(action);
	free_irq(action->line->irq, action);
	tasklet_kill(&action->tasklet);
	__clear_bit(action->bit, &action->line->bits);
	action->line = NULL;
}

bool lab_is_waiting(struct task_struct *task)
{
	return !task || (READ_ONCE(task->__state) == TASK_INTERRUPTIBLE && !READ_ONCE(task->on_cpu));
}

/* Whether the tasklets and threads of a line have all finished, and gone back to sleep. */
static bool is_quiet(struct lab_line *line)
{
	struct lab_action *action;

	for (action = lab_actions; action < lab_actions + LAB_ACTIONS; action++)
		if (action->line == line &&
		    (READ_ONCE(action->tasklet.state) || !lab_is_waiting(action->tasks[0]) ||
		     !lab_is_waiting(action->tasks[1])))
			return false;
	return true;
}

int lab_pause_until(unsigned long deadline)
{
	if (time_after(jiffies, deadline))
		return -ETIMEDOUT;
	usleep_range(50, 100);
	return 0;
}

static int settle(struct lab_action *action)
{
	unsigned long deadline = jiffies + 30 * HZ;
	int error = 0;

	while (!error && lab_is_pending(action))
		error = lab_pause_until(deadline);
	synchronize_irq(action->line->irq);
	while (!error && !is_quiet(action->line))
		error = lab_pause_until(deadline);
	return error;
}

/* Raises one interrupt and waits for all that it sets off, so that no two are merged. */
int lab_fire(struct lab_action *action)
{
	const unsigned long others[] = { action->options.nest, action->options.inner };
	unsigned int i;
	int error;

	if (fatal_signal_pending(current))
		return -EINTR;
	if (action->options.bare)
		return -EINVAL;
	lab_raise(action);
	error = settle(action);
	for (i = 0; i < ARRAY_SIZE(others); i++)
		if (!error && others[i] < LAB_ACTIONS && lab_actions[others[i]].line)
			error = settle(&lab_actions[others[i]]);
	if (action->options.queue)
		lab_flush_work();
	return error ?: action->options.poll ? lab_await_poll() : 0;
}
