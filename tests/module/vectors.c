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
#include <asm/nmi.h>

/* The count that /proc/interrupts shows as PIW, or as PIN. */
static unsigned int taken(unsigned int cpu, bool wakeup)
{
	irq_cpustat_t *stat = &per_cpu(irq_stat, cpu);

#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0)
	return wakeup ? READ_ONCE(stat->kvm_posted_intr_wakeup_ipis) :
			READ_ONCE(stat->kvm_posted_intr_ipis);
#else
	return READ_ONCE(stat->counts[wakeup ? IRQ_COUNT_POSTED_INTR_WAKEUP : IRQ_COUNT_POSTED_INTR]);
#endif
}

static int send(unsigned long cpu, int vector)
{
	if (cpu >= nr_cpu_ids || !cpu_online(cpu))
		return -ENXIO;
	preempt_disable();
	apic->send_IPI_mask(cpumask_of(cpu), vector);
	preempt_enable();
	return 0;
}

/* These vectors have no tracepoint, and do nothing while KVM is not loaded. */
int lab_send_untraced(unsigned long cpu, unsigned long count, bool wakeup)
{
	int error = cpu < nr_cpu_ids && cpu_online(cpu) ? 0 : -ENXIO;

	while (!error && count--) {
		unsigned long deadline = jiffies + 30 * HZ;
		unsigned int before = taken(cpu, wakeup);

		error = send(cpu, wakeup ? POSTED_INTR_WAKEUP_VECTOR : POSTED_INTR_VECTOR);
		/* The APIC would merge the next with one that is still pending. */
		while (!error && taken(cpu, wakeup) == before)
			error = lab_pause_until(deadline);
	}
	return error;
}

static bool has_nmi_handler;
static atomic_t nmi_is_ours;

static int lab_nmi(unsigned int type, struct pt_regs *regs)
{
	if (!atomic_xchg(&nmi_is_ours, 0))
		return NMI_DONE;
	lab_perform(LAB_NMI);
	return NMI_HANDLED;
}

/* The handler is registered on first use, since taking it away again is slow. */
int lab_send_nmi(unsigned long cpu)
{
	int error = has_nmi_handler ? 0 : register_nmi_handler(NMI_LOCAL, lab_nmi, 0, KBUILD_MODNAME);

	if (error)
		return error;
	has_nmi_handler = true;
	atomic_set(&nmi_is_ours, 1);
	return send(cpu, NMI_VECTOR);
}

void lab_vectors_exit(void)
{
	if (has_nmi_handler)
		unregister_nmi_handler(NMI_LOCAL, KBUILD_MODNAME);
}
#else
int lab_send_untraced(unsigned long cpu, unsigned long count, bool wakeup)
{
	return -EOPNOTSUPP;
}

int lab_send_nmi(unsigned long cpu)
{
	return -EOPNOTSUPP;
}

void lab_vectors_exit(void)
{
}
#endif
