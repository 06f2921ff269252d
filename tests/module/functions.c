// SPDX-License-Identifier: GPL-2.0
/* Functions of known length for an action to call. */

#include "irq_lab.h"

#define MAX_DEPTH 64UL

/* The compiler may not inline, clone or rename it. */
#define DISTINCT __attribute__((noipa))

static DISTINCT void lab_inner(void)
{
	lab_perform(LAB_INNER);
}

static DISTINCT void lab_outer(void)
{
	lab_inner();
	lab_perform(LAB_OUTER);
}

static DISTINCT void lab_leaf(void)
{
	lab_perform(LAB_LEAF);
}

static DISTINCT void lab_recursive(unsigned long depth)
{
	if (depth > 1)
		lab_recursive(depth - 1);
	lab_perform(LAB_RECURSIVE);
}

static __always_inline void lab_inlined(void)
{
	lab_perform(LAB_INLINED);
}

void lab_call_functions(void)
{
	unsigned long depth = min(lab_routines[LAB_RECURSIVE].depth, MAX_DEPTH);

	lab_outer();
	lab_leaf();
	if (depth)
		lab_recursive(depth);
	lab_inlined();
}
