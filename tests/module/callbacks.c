// SPDX-License-Identifier: GPL-2.0
/* Timer callbacks, a remote call and work items of known length. */

#include <linux/smp.h>
#include <linux/timer.h>
#include <linux/workqueue.h>

#include "irq_lab.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
#define timer_delete_sync del_timer_sync
#endif

/* Long enough that an hrtimer is not due before it has been started. */
#define HRTIMER_DELAY (20 * NSEC_PER_USEC)

struct lab_routine lab_routines[LAB_ROUTINES];

static struct hrtimer hrtimer;
static struct timer_list wheel_timer;
static struct tasklet_struct tasklet;
static struct work_struct work_a, work_b, bh_work;

static void lab_timers_tasklet(struct tasklet_struct *unused)
{
	spin(100);
}

static __always_inline enum hrtimer_restart expire(enum lab_routine_id id)
{
	if (lab_routines[id].tasklet)
		tasklet_schedule(&tasklet);
	lab_perform(id);
	return HRTIMER_NORESTART;
}

static enum hrtimer_restart lab_hrtimer_a(struct hrtimer *unused)
{
	return expire(LAB_HRTIMER_A);
}

static enum hrtimer_restart lab_hrtimer_b(struct hrtimer *unused)
{
	return expire(LAB_HRTIMER_B);
}

static void lab_wheel_timer(struct timer_list *unused)
{
	lab_perform(LAB_WHEEL_TIMER);
}

static void lab_remote_call(void *unused)
{
	lab_perform(LAB_REMOTE_CALL);
}

static void lab_work_a(struct work_struct *unused)
{
	lab_perform(LAB_WORK_A);
}

static void lab_work_b(struct work_struct *unused)
{
	if (lab_routines[LAB_WORK_B].irqs_off_us) {
		local_irq_disable();
		lab_spin_for(lab_routines[LAB_WORK_B].irqs_off_us);
		local_irq_enable();
	}
	lab_perform(LAB_WORK_B);
}

static void lab_bh_work(struct work_struct *unused)
{
	lab_perform(LAB_BH_WORK);
}

void lab_queue_work(void)
{
	schedule_work(&work_a);
}

void lab_flush_work(void)
{
	flush_work(&work_a);
}

static int start(enum lab_routine_id id)
{
	const struct lab_routine *routine = &lab_routines[id];
	enum hrtimer_mode mode = routine->soft ? HRTIMER_MODE_REL_SOFT : HRTIMER_MODE_REL_HARD;
	struct work_struct *work = id == LAB_WORK_A ? &work_a : &work_b;

	switch (id) {
	case LAB_HRTIMER_A:
	case LAB_HRTIMER_B:
		hrtimer_setup(&hrtimer, id == LAB_HRTIMER_A ? lab_hrtimer_a : lab_hrtimer_b,
			      CLOCK_MONOTONIC, mode);
		hrtimer_start(&hrtimer, HRTIMER_DELAY, mode);
		return 0;
	case LAB_WHEEL_TIMER:
		mod_timer(&wheel_timer, jiffies);
		return 0;
	case LAB_REMOTE_CALL:
		return smp_call_function_single(routine->cpu, lab_remote_call, NULL, true);
	case LAB_WORK_A:
	case LAB_WORK_B:
		schedule_work(work);
		flush_work(work);
		return 0;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 9, 0)
	case LAB_BH_WORK:
		/* Enabling bottom halves runs the softirq here and now. */
		local_bh_disable();
		queue_work(system_bh_wq, &bh_work);
		local_bh_enable();
		return 0;
#endif
	case LAB_NMI:
		return lab_send_nmi(routine->cpu);
	default:
		return -EOPNOTSUPP;
	}
}

/* Has one call made. It polls for the end, since a wake-up would add to the routine's length. */
int lab_run(enum lab_routine_id id)
{
	unsigned long before = lab_routines[id].runs, deadline = jiffies + 30 * HZ;
	int error = start(id);

	while (!error && (READ_ONCE(lab_routines[id].runs) == before || READ_ONCE(tasklet.state)))
		error = lab_pause_until(deadline);
	if (id == LAB_HRTIMER_A || id == LAB_HRTIMER_B)
		hrtimer_cancel(&hrtimer);
	return error;
}

void lab_callbacks_init(void)
{
	timer_setup(&wheel_timer, lab_wheel_timer, 0);
	tasklet_setup(&tasklet, lab_timers_tasklet);
	INIT_WORK(&work_a, lab_work_a);
	INIT_WORK(&work_b, lab_work_b);
	INIT_WORK(&bh_work, lab_bh_work);
}

void lab_callbacks_exit(void)
{
	timer_delete_sync(&wheel_timer);
	tasklet_kill(&tasklet);
	cancel_work_sync(&work_a);
	cancel_work_sync(&bh_work);
}
