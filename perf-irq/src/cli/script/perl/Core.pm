# Names for the values of tracepoint fields.
package Perf::Trace::Core;

use strict;
use warnings;
use Exporter 'import';

our @EXPORT = qw(
    define_flag_field define_flag_value define_symbolic_field define_symbolic_value
    dump_flag_fields dump_symbolic_fields flag_str symbol_str trace_flag_str
);
our %EXPORT_TAGS = (all => \@EXPORT);

# Each is {event}{field}. They fill before an event's first sample.
my (%delimiters, %flags, %symbols);

sub define_flag_field { $delimiters{ $_[0] }{ $_[1] } = $_[2] }
sub define_flag_value { $flags{ $_[0] }{ $_[1] }{ $_[2] } = $_[3] }
sub define_symbolic_field { $symbols{ $_[0] }{ $_[1] } //= {} }
sub define_symbolic_value { $symbols{ $_[0] }{ $_[1] }{ $_[2] } = $_[3] }

sub join_bits {
    my ($between, $names, $bits) = @_;
    return $names->{0} unless $bits;
    my @found;
    for my $mask (sort { $a <=> $b } grep { $_ != 0 } keys %$names) {
        next if (0 + $mask) & ~(0 + $bits);
        push @found, $names->{$mask};
        $bits = (0 + $bits) ^ (0 + $mask);
    }
    return @found ? join($between, @found) : undef;
}

sub flag_str {
    my ($event, $field, $bits) = @_;
    my $delimiter = $delimiters{$event}{$field};
    return join_bits($delimiter ? " $delimiter " : '', $flags{$event}{$field} // {}, $bits);
}

sub symbol_str {
    my ($event, $field, $value) = @_;
    return ($symbols{$event}{$field} // {})->{$value};
}

sub trace_flag_str {
    my %names = (
        0 => 'NONE', 1 => 'IRQS_OFF', 2 => 'IRQS_NOSUPPORT',
        4 => 'NEED_RESCHED', 8 => 'HARDIRQ', 16 => 'SOFTIRQ',
    );
    return join_bits(' | ', \%names, $_[0]);
}

sub dump_table {
    my ($table, $delimiters) = @_;
    for my $event (sort keys %$table) {
        print "event $event:\n";
        for my $field (sort keys %{ $table->{$event} }) {
            my $names = $table->{$event}{$field};
            print "    field: $field:\n";
            print "        delim: $delimiters->{$event}{$field}\n" if $delimiters;
            print "        value $_: $names->{$_}\n" for sort { $a <=> $b } keys %$names;
        }
    }
}

sub dump_flag_fields { dump_table(\%flags, \%delimiters) }
sub dump_symbolic_fields { dump_table(\%symbols) }

1;
