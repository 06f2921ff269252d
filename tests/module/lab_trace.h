/* SPDX-License-Identifier: GPL-2.0 */
/* irq_lab:lab_mark, an event that counts exactly on a guest with no PMU. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM irq_lab

#if !defined(LAB_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define LAB_TRACE_H

#include <linux/tracepoint.h>

TRACE_EVENT(lab_mark,
	TP_PROTO(unsigned long index),
	TP_ARGS(index),
	TP_STRUCT__entry(__field(unsigned long, index)),
	TP_fast_assign(__entry->index = index;),
	TP_printk("index=%lu", __entry->index)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE lab_trace
#include <trace/define_trace.h>
