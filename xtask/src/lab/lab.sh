#!/bin/sh
# Gives the test module one command, such as `lab add 0 pci0 work=2000 name=disk`.
# With no arguments, shows what its handlers have done.

if [ $# -eq 0 ]; then
    exec cat /proc/irq_lab
fi
echo "$*" >/proc/irq_lab
