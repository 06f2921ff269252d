// SPDX-License-Identifier: GPL-2.0
/* The lines that actions sit on. Each action owns one bit of its line's status. */

#include <linux/irq.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "irq_lab.h"

#define EDU_STATUS 0x24
#define EDU_RAISE 0x60
#define EDU_ACKNOWLEDGE 0x64

static struct lab_line pci_lines[LAB_PCI_LINES];
static struct lab_line soft_lines[LAB_SOFT_LINES + 1];
static unsigned int pci_count;

void lab_raise(struct lab_action *action)
{
	struct lab_line *line = action->line;

	if (line->regs) {
		writel(BIT(action->bit), line->regs + EDU_RAISE);
		/* Reading back makes the interrupt arrive here, not somewhere later. */
		readl(line->regs + EDU_STATUS);
	} else {
		set_bit(action->bit, &line->status);
		if (line->untraced)
			handle_nested_irq(line->irq);
		else
			generic_handle_irq_safe(line->irq);
	}
}

bool lab_is_pending(struct lab_action *action)
{
	struct lab_line *line = action->line;

	if (line->regs)
		return readl(line->regs + EDU_STATUS) & BIT(action->bit);
	return test_bit(action->bit, &line->status);
}

void lab_acknowledge(struct lab_action *action)
{
	struct lab_line *line = action->line;

	if (line->regs)
		writel(BIT(action->bit), line->regs + EDU_ACKNOWLEDGE);
	else
		clear_bit(action->bit, &line->status);
}

/* A soft line gets its number when first asked for. */
static struct lab_line *soft_line(unsigned int index, bool untraced)
{
	struct lab_line *line = &soft_lines[index];
	int irq;

	if (!line->irq) {
		/* With no owner, or our own actions would keep us from unloading. */
		irq = __irq_alloc_descs(-1, 1, 1, NUMA_NO_NODE, NULL, NULL);
		if (irq < 0)
			return NULL;
		irq_set_chip_and_handler(irq, &dummy_irq_chip, handle_simple_irq);
		irq_set_nested_thread(irq, untraced);
		irq_clear_status_flags(irq, IRQ_NOREQUEST);
		line->irq = irq;
		line->untraced = untraced;
	}
	return line;
}

/* Takes "pciN", "softN" or "untraced". */
struct lab_line *lab_line_get(const char *name)
{
	unsigned int index;

	if (sscanf(name, "pci%u", &index) == 1 && index < pci_count)
		return &pci_lines[index];
	if (sscanf(name, "soft%u", &index) == 1 && index < LAB_SOFT_LINES)
		return soft_line(index, false);
	return strcmp(name, "untraced") ? NULL : soft_line(LAB_SOFT_LINES, true);
}

static int edu_probe(struct pci_dev *device, const struct pci_device_id *id)
{
	int error;

	if (pci_count == LAB_PCI_LINES)
		return -ENOSPC;
	error = pcim_enable_device(device);
	if (error)
		return error;
	pci_lines[pci_count].regs = pcim_iomap(device, 0, PAGE_SIZE);
	if (!pci_lines[pci_count].regs)
		return -ENOMEM;
	pci_lines[pci_count++].irq = device->irq;
	return 0;
}

static const struct pci_device_id edu_ids[] = { { PCI_DEVICE(0x1234, 0x11e8) }, {} };

static struct pci_driver edu_driver = {
	.name = KBUILD_MODNAME,
	.id_table = edu_ids,
	.probe = edu_probe,
	.driver.suppress_bind_attrs = true,
};

int lab_lines_init(void)
{
	return pci_register_driver(&edu_driver);
}

void lab_lines_exit(void)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(soft_lines); i++)
		if (soft_lines[i].irq)
			irq_free_desc(soft_lines[i].irq);
	pci_unregister_driver(&edu_driver);
}
