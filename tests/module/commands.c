// SPDX-License-Identifier: GPL-2.0
/* /proc/irq_lab: each write is one command, and a read shows what the actions have done. */

#include <linux/cpuhotplug.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "irq_lab.h"

/* Held for writing to change actions, and for reading to use them. */
static DECLARE_RWSEM(actions_lock);

#define OPTION(name) { #name, offsetof(struct lab_options, name) }

static const struct {
	const char *name;
	size_t offset;
} option_names[] = {
	OPTION(bare), OPTION(threaded), OPTION(no_thread), OPTION(work), OPTION(thread),
	OPTION(tasklet), OPTION(marks), OPTION(deny), OPTION(nap_us), OPTION(block_us),
	OPTION(slow_at), OPTION(slow_us), OPTION(nest), OPTION(inner), OPTION(wake),
};

static int set_option(struct lab_options *options, char *word)
{
	const char *name = strsep(&word, "=");
	unsigned int i;

	for (i = 0; word && i < ARRAY_SIZE(option_names); i++)
		if (!strcmp(name, option_names[i].name))
			return kstrtoul(word, 10, (void *)options + option_names[i].offset);
	return -EINVAL;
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
		error = set_option(&action->options, strsep(&words, " "));
	}
	action->bare_turns = action->options.work / 2 ?: 1;
	return error;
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

/* Every command is a verb, a number, and then options or one more number. */
static int run(char *words)
{
	const char *verb = strsep(&words, " ");
	unsigned long first, second;
	int error;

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
	if (!strcmp(verb, "piw"))
		return lab_send_untraced(first, second);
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

	error = lab_lines_init();
	if (!error && !proc_create(KBUILD_MODNAME, 0600, NULL, &lab_ops)) {
		lab_lines_exit();
		error = -ENOMEM;
	}
	return error;
}

static void __exit lab_exit(void)
{
	unsigned int id;

	remove_proc_entry(KBUILD_MODNAME, NULL);
	/* In this order, an action that raises a later one is gone before it. */
	for (id = 0; id < LAB_ACTIONS; id++)
		if (lab_actions[id].line)
			lab_free(&lab_actions[id]);
	lab_lines_exit();
}

module_init(lab_init);
module_exit(lab_exit);
MODULE_DESCRIPTION("Interrupt handlers of known cost, for testing perf-irq in a guest");
MODULE_LICENSE("GPL");
