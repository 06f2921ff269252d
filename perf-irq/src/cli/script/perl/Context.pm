# What a handler can ask of its $context argument.
package Perf::Trace::Context;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(common_flags common_lock_depth common_pc irq_context);
our %EXPORT_TAGS = (all => \@EXPORT);

# The context of the event being handled.
our $current;

sub common_flags { return $_[0]{flags} }
sub common_lock_depth { return $_[0]{lock_depth} }
sub common_pc { return $_[0]{preempt_count} }

# { kind, irq, action, name, label }, or undef if the file does not tell.
sub irq_context { return ($_[0] // $current // {})->{irq_context} }

1;
