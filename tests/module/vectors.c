// SPDX-License-Identifier: GPL-2.0
/* Interrupts from one CPU to another. */

#include <linux/delay.h>
#include <linux/smp.h>

#include "irq_lab.h"

static void lab_ipi_function(void *unused)
{
	lab_mark(1);
}

int lab_send_calls(unsigned long cpu, unsigned long count)
{
	int error = 0;

	while (!error && count--)
		error = smp_call_function_single(cpu, lab_ipi_function, NULL, true);
	return error;
}

#ifdef CONFIG_X86
#include <asm/apic.h>
#include <asm/hardirq.h>

/* The count that /proc/interrupts shows as PIW. */
static unsigned int wakeups_taken(unsigned int cpu)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
	return READ_ONCE(per_cpu(irq_stat, cpu).kvm_posted_intr_wakeup_ipis);
#else
	return READ_ONCE(per_cpu(irq_stat, cpu).counts[IRQ_COUNT_POSTED_INTR_WAKEUP]);
#endif
}

/* This vector has no tracepoint, and does nothing while KVM is not loaded. */
int lab_send_untraced(unsigned long cpu, unsigned long count)
{
	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		return -ENXIO;
	while (count--) {
		unsigned long deadline = jiffies + 30 * HZ;
		unsigned int before = wakeups_taken(cpu);

		preempt_disable();
		apic->send_IPI_mask(cpumask_of(cpu), POSTED_INTR_WAKEUP_VECTOR);
		preempt_enable();
		/* The APIC would merge the next with one that is still pending. */
		while (wakeups_taken(cpu) == before) {
			if (time_after(jiffies, deadline))
				return -ETIMEDOUT;
			usleep_range(50, 100);
		}
	}
	return 0;
}
#else
int lab_send_untraced(unsigned long cpu, unsigned long count)
{
	return -EOPNOTSUPP;
}
#endif
