// SPDX-License-Identifier: GPL-2.0
/* /proc/irq_lab: each write is one command, and a read shows what the actions have done. */

#include <linux/cpuhotplug.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/sched/signal.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "irq_lab.h"

/* It shows how often each routine has run. */
#define ROUTINES_FILE KBUILD_MODNAME "_routines"

/* Held for writing to change actions, and for reading to use them. */
static DECLARE_RWSEM(actions_lock);

/* One `run` at a time has the timers and work items. */
static DEFINE_MUTEX(routines_lock);

struct option {
	const char *name;
	size_t offset;
};

#define OPTION(name) { #name, offsetof(struct lab_options, name) }
#define TUNABLE(name) { #name, offsetof(struct lab_routine, name) }

static const struct option action_options[] = {
	OPTION(bare), OPTION(threaded), OPTION(no_thread), OPTION(work), OPTION(thread),
	OPTION(tasklet), OPTION(marks), OPTION(deny), OPTION(nap_us), OPTION(block_us),
	OPTION(slow_at), OPTION(slow_us), OPTION(nest), OPTION(inner), OPTION(wake),
	OPTION(queue), OPTION(poll), OPTION(functions), {}
};

static const struct option routine_options[] = {
	TUNABLE(work), TUNABLE(marks), TUNABLE(slow_at), TUNABLE(slow_us), TUNABLE(soft),
	TUNABLE(tasklet), TUNABLE(nap_us), TUNABLE(cpu), TUNABLE(packets), TUNABLE(sent),
	TUNABLE(depth),
	TUNABLE(irqs_off_us), {}
};

static const char *const routine_names[LAB_ROUTINES] = {
	[LAB_HRTIMER_A] = "lab_hrtimer_a", [LAB_HRTIMER_B] = "lab_hrtimer_b",
	[LAB_WHEEL_TIMER] = "lab_wheel_timer", [LAB_REMOTE_CALL] = "lab_remote_call",
	[LAB_WORK_A] = "lab_work_a", [LAB_WORK_B] = "lab_work_b", [LAB_BH_WORK] = "lab_bh_work",
	[LAB_POLL] = "lab_poll", [LAB_NMI] = "lab_nmi", [LAB_OUTER] = "lab_outer",
	[LAB_INNER] = "lab_inner", [LAB_LEAF] = "lab_leaf", [LAB_RECURSIVE] = "lab_recursive",
	[LAB_INLINED] = "lab_inlined",
};

static int set_option(void *values, const struct option *option, char *word)
{
	const char *name = strsep(&word, "=");

	for (; word && option->name; option++)
		if (!strcmp(name, option->name))
			return kstrtoul(word, 10, values + option->offset);
	return -EINVAL;
}

static int tune_or_run(const char *verb, char *words)
{
	int id = words ? match_string(routine_names, LAB_ROUTINES, strsep(&words, " ")) : -EINVAL;
	unsigned long count;
	int error = 0;

	if (id < 0 || !words)
		return -EINVAL;
	if (!strcmp(verb, "tune")) {
		while (!error && words)
			error = set_option(&lab_routines[id], routine_options, strsep(&words, " "));
		return error;
	}
	error = kstrtoul(words, 10, &count);
	mutex_lock(&routines_lock);
	while (!error && count--) {
		error = fatal_signal_pending(current) ? -EINTR : lab_run(id);
		cond_resched();
	}
	mutex_unlock(&routines_lock);
	return error;
}

/* "name=" comes last and takes the rest, so that a name can hold anything. */
static int set_options(struct lab_action *action, char *words)
{
	int error = 0;

	while (!error && words) {
		if (!action->line && str_has_prefix(words, "name=")) {
			strscpy(action->name, words + strlen("name="), sizeof(action->name));
			break;
		}
		error = set_option(&action->options, action_options, strsep(&words, " "));
	}
	action->bare_turns = action->options.work / 2 ?: 1;
	return error ?: action->options.poll ? lab_network_add() : 0;
}

static int add(struct lab_action *action, char *words)
{
	struct lab_line *line = words ? lab_line_get(strsep(&words, " ")) : NULL;

	if (action->line)
		return -EEXIST;
	if (!line)
		return -ENODEV;
	*action = (struct lab_action){ .options = { .nest = LAB_NONE, .inner = LAB_NONE } };
	snprintf(action->name, sizeof(action->name), "lab%td", action - lab_actions);
	return set_options(action, words) ?: lab_request(action, line);
}

static int change(const char *verb, struct lab_action *action, char *words)
{
	if (!strcmp(verb, "add"))
		return add(action, words);
	if (!action->line)
		return -ENOENT;
	if (!strcmp(verb, "set"))
		return set_options(action, words);
	lab_free(action);
	return 0;
}

static int use(const char *verb, struct lab_action *action, unsigned long number)
{
	int error = 0;

	if (!action->line)
		return -ENOENT;
	if (!strcmp(verb, "fire")) {
		while (!error && number--) {
			error = lab_fire(action);
			cond_resched();
		}
	} else if (!strcmp(verb, "every") && !action->options.bare) {
		hrtimer_cancel(&action->timer);
		action->period = number * NSEC_PER_USEC;
		if (number)
			hrtimer_start(&action->timer, action->period, HRTIMER_MODE_REL_HARD);
	} else if (!strcmp(verb, "await")) {
		if (wait_for_completion_killable_timeout(&action->woken, 30 * HZ) <= 0)
			return -ETIMEDOUT;
		lab_mark(number);
	} else {
		error = -EINVAL;
	}
	return error;
}

/* Every command is a verb, a number or a routine, and then options or one more number. */
static int run(char *words)
{
	const char *verb = strsep(&words, " ");
	unsigned long first, second;
	int error;

	if (!strcmp(verb, "tune") || !strcmp(verb, "run"))
		return tune_or_run(verb, words);
	if (!words || kstrtoul(strsep(&words, " "), 10, &first))
		return -EINVAL;
	if (!strcmp(verb, "mark")) {
		lab_mark(first);
		return 0;
	}
	/* Lets a test see that the watch on the kernel's log works. */
	if (!strcmp(verb, "warn")) {
		WARN(true, "irq_lab was asked to warn (%lu)\n", first);
		return 0;
	}
	if (first >= LAB_ACTIONS)
		return -ERANGE;
	if (!strcmp(verb, "add") || !strcmp(verb, "set") || !strcmp(verb, "del")) {
		down_write(&actions_lock);
		error = change(verb, &lab_actions[first], words);
		up_write(&actions_lock);
		return error;
	}
	if (!words || kstrtoul(words, 10, &second))
		return -EINVAL;
	if (!strcmp(verb, "ipi"))
		return lab_send_calls(first, second);
	if (!strcmp(verb, "piw") || !strcmp(verb, "pin"))
		return lab_send_untraced(first, second, !strcmp(verb, "piw"));
	down_read(&actions_lock);
	error = use(verb, &lab_actions[first], second);
	up_read(&actions_lock);
	return error;
}

static ssize_t lab_write(struct file *file, const char __user *text, size_t size, loff_t *position)
{
	char *command = size < PAGE_SIZE ? memdup_user_nul(text, size) : ERR_PTR(-E2BIG);
	int error;

	if (IS_ERR(command))
		return PTR_ERR(command);
	error = run(strim(command));
	kfree(command);
	return error ?: size;
}

static int lab_show(struct seq_file *file, void *unused)
{
	struct lab_action *action;

	seq_puts(file, "id irq calls handled thread_runs tasklet_runs preempted name\n");
	down_read(&actions_lock);
	for (action = lab_actions; action < lab_actions + LAB_ACTIONS; action++)
		if (action->line)
			seq_printf(file, "%td %u %lu %lu %lu %lu %lu %s\n", action - lab_actions,
				   action->line->irq, action->calls, action->handled,
				   action->thread_runs, action->tasklet_runs, action->preempted,
				   action->name);
	up_read(&actions_lock);
	return 0;
}

static int lab_show_routines(struct seq_file *file, void *unused)
{
	unsigned int id;

	for (id = 0; id < LAB_ROUTINES; id++)
		seq_printf(file, "%s %lu\n", routine_names[id], READ_ONCE(lab_routines[id].runs));
	return 0;
}

static int lab_open(struct inode *inode, struct file *file)
{
	return single_open(file, lab_show, NULL);
}

static const struct proc_ops lab_ops = {
	.proc_open = lab_open,
	.proc_read = seq_read,
	.proc_write = lab_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int lab_cpu_online(unsigned int cpu)
{
	return 0;
}

static int __init lab_init(void)
{
	/* Like many drivers' callbacks, this fires the hotplug tracepoints on CPUs that stay online. */
	int error = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "irq_lab:online", lab_cpu_online, NULL);

	if (error < 0)
		return error;
	cpuhp_remove_state_nocalls(error);

	lab_callbacks_init();
	error = lab_lines_init();
	if (error)
		return error;
	if (proc_create_single(ROUTINES_FILE, 0400, NULL, lab_show_routines)) {
		if (proc_create(KBUILD_MODNAME, 0600, NULL, &lab_ops))
			return 0;
		remove_proc_entry(ROUTINES_FILE, NULL);
	}
	lab_lines_exit();
	return -ENOMEM;
}

static void __exit lab_exit(void)
{
	unsigned int id;

	remove_proc_entry(KBUILD_MODNAME, NULL);
	remove_proc_entry(ROUTINES_FILE, NULL);
	/* In this order, an action that raises a later one is gone before it. */
	for (id = 0; id < LAB_ACTIONS; id++)
		if (lab_actions[id].line)
			lab_free(&lab_actions[id]);
	lab_network_exit();
	lab_callbacks_exit();
	lab_vectors_exit();
	lab_lines_exit();
}

module_init(lab_init);
module_exit(lab_exit);
MODULE_DESCRIPTION("Interrupt handlers of known cost, for testing perf-irq in a guest");
MODULE_LICENSE("GPL");
