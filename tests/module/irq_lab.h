/* SPDX-License-Identifier: GPL-2.0 */
/* Interrupt handlers of known cost, raised on demand. docs/testing.md lists the commands. */
#ifndef IRQ_LAB_H
#define IRQ_LAB_H

#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 14, 0)
#define __state state

static inline void generic_handle_irq_safe(unsigned int irq)
{
	unsigned long flags;

	local_irq_save(flags);
	generic_handle_irq(irq);
	local_irq_restore(flags);
}
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
static inline void hrtimer_setup(struct hrtimer *timer,
				 enum hrtimer_restart (*function)(struct hrtimer *),
				 clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}
#endif

#define LAB_ACTIONS 128
#define LAB_PCI_LINES 2
#define LAB_SOFT_LINES 64

/* The INTx line of a QEMU edu device, or a line that only software raises. */
struct lab_line {
	unsigned int irq;
	void __iomem *regs;	/* NULL on a soft line */
	bool untraced;		/* a soft line whose threads run nested, past every tracepoint */
	unsigned long status;	/* a soft line's stand-in for the status register */
	unsigned long bits;	/* the status bits that actions own */
};

/* What `add` and `set` take. Lengths are instructions, in steps of two. */
struct lab_options {
	/* These choose how the action is requested, so only `add` heeds them. */
	unsigned long bare;	/* the handler only spins and returns IRQ_NONE */
	unsigned long threaded;	/* 1: handler and thread; 2: thread alone */
	unsigned long no_thread; /* never forced into a thread */

	unsigned long work;	/* the handler's length, whoever the interrupt is for */
	unsigned long thread;	/* the thread's length */
	unsigned long tasklet;	/* the tasklet's length; 0 for no tasklet */
	unsigned long marks;	/* lab_mark events from each of those three */
	unsigned long deny;	/* acknowledge, yet return IRQ_NONE */
	unsigned long nap_us;	/* the thread sleeps half-way, interruptibly... */
	unsigned long block_us;	/* ...and uninterruptibly */
	unsigned long slow_at;	/* the call, from 1, that also spins... */
	unsigned long slow_us;	/* ...for this long */
	unsigned long nest;	/* an action that the handler raises half-way */
	unsigned long inner;	/* an action that the tasklet raises half-way */
	unsigned long wake;	/* the tasklet ends an `await` half-way */
};

#define LAB_NONE ULONG_MAX

struct lab_action {
	unsigned long bare_turns;	/* first, where the assembly finds it */
	struct lab_options options;
	struct lab_line *line;		/* NULL while the action is not requested */
	unsigned int bit;
	char name[64];

	struct tasklet_struct tasklet;
	struct hrtimer timer;
	ktime_t period;
	struct completion woken;
	/* The tasks that last ran the handler, if it is forced into one, and the thread. */
	struct task_struct *tasks[2];

	unsigned long calls, handled, thread_runs, tasklet_runs, preempted;
};

extern struct lab_action lab_actions[LAB_ACTIONS];

/* lines.c */
int lab_lines_init(void);
void lab_lines_exit(void);
struct lab_line *lab_line_get(const char *name);
void lab_raise(struct lab_action *action);
bool lab_is_pending(struct lab_action *action);
void lab_acknowledge(struct lab_action *action);

/* vectors.c */
int lab_send_calls(unsigned long cpu, unsigned long count);
int lab_send_untraced(unsigned long cpu, unsigned long count);

/* handlers.c */
int lab_request(struct lab_action *action, struct lab_line *line);
void lab_free(struct lab_action *action);
int lab_fire(struct lab_action *action);
void lab_mark(unsigned long count);

#endif
