/* SPDX-License-Identifier: GPL-2.0 */
/* Interrupt handlers of known cost, raised on demand. docs/testing.md lists the commands. */
#ifndef IRQ_LAB_H
#define IRQ_LAB_H

#include <linux/completion.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/irq.h>
#include <linux/sched.h>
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

/* Two instructions a turn, and one turn more than asked, so that zero takes no other path. */
static __always_inline void spin(unsigned long instructions)
{
	unsigned long turns = instructions / 2 + 1;

#ifdef CONFIG_ARM64
	asm volatile("1: subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#elif defined(CONFIG_ARM)
	asm volatile("1: subs %0, %0, #1; bne 1b" : "+r"(turns) : : "cc");
#elif defined(CONFIG_RISCV)
	asm volatile("1: addi %0, %0, -1; bnez %0, 1b" : "+r"(turns));
#else
	asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
}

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
	unsigned long queue;	/* the handler queues lab_work_a */
	unsigned long poll;	/* the handler schedules lab_poll */
	unsigned long functions; /* handler, tasklet and thread call those of functions.c */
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

/* handlers.c */
int lab_request(struct lab_action *action, struct lab_line *line);
void lab_free(struct lab_action *action);
int lab_fire(struct lab_action *action);
void lab_mark(unsigned long count);
void lab_spin_for(unsigned long microseconds);
void lab_sleep_for(unsigned long microseconds, unsigned int state);
int lab_pause_until(unsigned long deadline);
bool lab_is_waiting(struct task_struct *task);

/* The functions other than an action's own. Each has this name, in lower case. */
enum lab_routine_id {
	LAB_HRTIMER_A, LAB_HRTIMER_B, LAB_WHEEL_TIMER, LAB_REMOTE_CALL, LAB_WORK_A, LAB_WORK_B,
	LAB_BH_WORK, LAB_POLL, LAB_NMI, LAB_OUTER, LAB_INNER, LAB_LEAF, LAB_RECURSIVE, LAB_INLINED,
	LAB_ROUTINES
};

struct lab_routine {
	/* What `tune` takes. */
	unsigned long work;	/* its length */
	unsigned long marks;	/* lab_mark events from each call */
	unsigned long slow_at;	/* the call, from 1, that also spins... */
	unsigned long slow_us;	/* ...for this long */
	unsigned long soft;	/* an hrtimer expires in the HRTIMER softirq */
	unsigned long tasklet;	/* an hrtimer schedules a tasklet */
	unsigned long nap_us;	/* a work item sleeps half-way */
	unsigned long irqs_off_us; /* lab_work_b first spins for this long with interrupts off */
	unsigned long cpu;	/* where a remote call or an NMI goes */
	unsigned long packets;	/* what each interrupt leaves for the poll function */
	unsigned long sent;	/* and the transmit completions, which it returns as work too */
	unsigned long depth;	/* how many calls of lab_recursive are nested */

	unsigned long runs;
};

extern struct lab_routine lab_routines[LAB_ROUTINES];

/* All that a routine does, without a call of its own unless an option asks for one. */
static __always_inline void lab_perform(enum lab_routine_id id)
{
	struct lab_routine *routine = &lab_routines[id];

	spin(routine->work / 2);
	if (routine->nap_us && (id == LAB_WORK_A || id == LAB_WORK_B))
		lab_sleep_for(routine->nap_us, TASK_UNINTERRUPTIBLE);
	if (routine->marks)
		lab_mark(routine->marks);
	if (routine->runs + 1 == routine->slow_at)
		lab_spin_for(routine->slow_us);
	spin(routine->work / 2);
	WRITE_ONCE(routine->runs, routine->runs + 1);
}

/* callbacks.c */
void lab_callbacks_init(void);
void lab_callbacks_exit(void);
int lab_run(enum lab_routine_id id);
void lab_queue_work(void);
void lab_flush_work(void);

/* functions.c */
void lab_call_functions(void);

/* network.c */
int lab_network_add(void);
void lab_network_exit(void);
void lab_schedule_poll(void);
int lab_await_poll(void);

/* lines.c */
int lab_lines_init(void);
void lab_lines_exit(void);
struct lab_line *lab_line_get(const char *name);
void lab_raise(struct lab_action *action);
bool lab_is_pending(struct lab_action *action);
void lab_acknowledge(struct lab_action *action);

/* vectors.c */
int lab_send_calls(unsigned long cpu, unsigned long count);
int lab_send_untraced(unsigned long cpu, unsigned long count, bool wakeup);
int lab_send_nmi(unsigned long cpu);
void lab_vectors_exit(void);

#endif
