# Small conversions that scripts for perf expect.
package Perf::Trace::Util;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(avg clear_term nsecs nsecs_nsecs nsecs_secs nsecs_str nsecs_usecs print_nsecs);
our %EXPORT_TAGS = (all => \@EXPORT);

sub avg { return $_[0] / $_[1] }
sub clear_term { print "\e[H\e[2J" }
sub nsecs { return $_[0] * 1_000_000_000 + $_[1] }
sub nsecs_nsecs { return $_[0] % 1_000_000_000 }
sub nsecs_secs { return $_[0] / 1_000_000_000 }
sub nsecs_str { use integer; return sprintf('%5u.%09u', $_[0] / 1_000_000_000, nsecs_nsecs($_[0])) }
sub nsecs_usecs { return $_[0] / 1000 }
sub print_nsecs { print nsecs_str($_[0]) }

1;
