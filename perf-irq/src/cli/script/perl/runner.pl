# Runs a user's script for `perf-irq script`. `prepare` is called before the script, which is
# the main program, is compiled; the events follow when it has run, as under perf.
#
# The channel is a socket. Over it come the sources of the helper modules, goes the list of the
# script's subroutines, and then come batches of calls. A call is a flat list of values that one
# `unpack` decodes. Only modules of perl-base are used, so a minimal Perl is enough.

package Perf::Trace::Runner;

BEGIN { @INC = grep { $_ ne '.' } @INC }

use strict;
use warnings;
no warnings 'once';
use Errno;

my $channel;
my $pid = $$;

sub read_exactly {
    my ($length) = @_;
    my $bytes = '';
    while (length $bytes < $length) {
        my $count = sysread($channel, $bytes, $length - length $bytes, length $bytes);
        die "perf-irq: the events ended early\n" unless $count or !defined $count && $!{EINTR};
    }
    return $bytes;
}

sub receive { return read_exactly(unpack('V', read_exactly(4))) }

sub subroutines {
    no strict 'refs';
    my @packages = ('', grep { /::$/ && $_ ne 'main::' } keys %main::);
    return grep { /^[\w:]+$/ && defined &{"main::$_"} } map {
        my $package = $_;
        map { "$package$_" } keys %{"main::$package"};
    } @packages;
}

my %contexts;

sub context {
    my (%context, %irq);
    (@context{qw(flags preempt_count lock_depth)}, @irq{qw(kind irq action name label)})
        = unpack('(q3 (L/a)5)<', $_[0]);
    $_ eq '' and undef $_ for values %irq;
    $context{irq_context} = \%irq if defined $irq{kind};
    return \%context;
}

# Each of these rebuilds one argument from the string that it travelled in.
my %expand = (
    context => sub { $Perf::Trace::Context::current = $contexts{ $_[0] } //= context($_[0]) },
    current => sub { $Perf::Trace::Context::current },
    callchain => sub {
        my @values = unpack('(Q4 L/a L/a)<*', $_[0]);
        my @frames;
        while (my ($ip, $start, $end, $binding, $name, $dso) = splice(@values, 0, 6)) {
            my %frame = (ip => $ip);
            $frame{sym} = { start => $start, end => $end, binding => $binding, name => $name }
                if $name ne '';
            $frame{dso} = $dso if $dso ne '';
            push @frames, \%frame;
        }
        return \@frames;
    },
    unsigned => sub { [ unpack('Q<*', $_[0]) ] },
    signed => sub { [ unpack('q<*', $_[0]) ] },
);

# A signature is a subroutine, the template of its arguments, and which of them to expand.
my @signatures;

sub declare {
    my ($name, $template, @expansions) = unpack('(V/a)*', $_[0]);
    no strict 'refs';
    push @signatures, [
        \&{"main::$name"},
        "x4 ($template)<",
        [ map { my ($at, $how) = split /=/; [ $at, $expand{$how} ] } @expansions ],
    ];
}

# perf-irq sends SIGURG on Ctrl-C, so that the events already in the channel are skipped.
my $stopping;

# Returns whether the stream ended well. A summary of a damaged file would mislead.
sub dispatch {
    my $in_intervals;
    while (1) {
        for my $call (unpack('(V/a)*', receive())) {
            my $index = unpack('l<', $call);
            if ($index < 0) {
                if ($index == -1) {
                    declare(substr($call, 4));
                } elsif ($index == -4) {
                    return 1 if $stopping;
                    $in_intervals = 1;
                } else {
                    return $index == -2;
                }
                next;
            }
            return 1 if $stopping && !$in_intervals;
            my ($handler, $template, $expansions) = @{ $signatures[$index] };
            my @arguments = unpack($template, $call);
            $arguments[ $_->[0] ] = $_->[1]->($arguments[ $_->[0] ]) for @$expansions;
            # The first value is the context, for handlers that have no argument for it.
            shift @arguments;
            $handler->(@arguments);
        }
    }
}

sub prepare {
    my ($descriptor) = @_;
    open($channel, '+<&=', $descriptor) or die "perf-irq: cannot open the channel: $!\n";
    binmode $channel;
    while (length(my $module = receive())) {
        my $source = receive();
        eval "#line 1 \"<perf-irq>/$module\"\n$source" or die $@;
        $INC{$module} = "<perf-irq>/$module";
    }
}

sub run {
    # Perl has switched the script's signal handlers off before the END blocks.
    my %handlers = %SIG;
    $SIG{$_} = $handlers{$_} for grep { $handlers{$_} } keys %handlers;
    # The first Ctrl-C ends the events, so that trace_end runs. The second ends the script.
    $SIG{INT} ||= sub { $SIG{INT} = 'DEFAULT' };
    $SIG{URG} = sub { $stopping = 1 };
    main::trace_begin() if defined &main::trace_begin;

    my $reply = pack('V/a', join("\n", subroutines()));
    while (length $reply) {
        my $count = syswrite($channel, $reply);
        die "perf-irq: cannot write to the channel: $!\n" unless defined $count or $!{EINTR};
        substr($reply, 0, $count // 0, '');
    }
    main::trace_end() if dispatch() && defined &main::trace_end;
}

# In an END block, $? is the exit status.
sub after_main_program {
    return if $? || $$ != $pid;
    my $ran = eval { run(); 1 };
    print STDERR $@ unless $ran;
    $? = $ran ? 0 : 255;
}

# END blocks run last to first, so one that is made after the script's own comes before them.
INIT { eval 'END { after_main_program() } 1' or die $@ }

1;
