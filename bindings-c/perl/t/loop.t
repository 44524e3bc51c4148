use v5.36;

use IO::Async::Loop;
use IO::Async::Timer::Periodic;
use POSIX qw(SIGCHLD SIG_BLOCK SIG_UNBLOCK sigprocmask);
use Test::More;

use Ferrule;

alarm 60;

my $loop   = IO::Async::Loop->new;
my $server = Ferrule->new(name => 'test');
$loop->add($server);

sub start ($tool) {
    return $server->request_async('tools/call', { name => $tool })->then(sub ($result) { $result->{content}[0]{text} });
}

subtest 'two deferred calls overlap while a timer keeps firing' => sub {
    # Neither call ends until the timer has fired three times with both open.
    my (@open, $ticks);
    my $timer = IO::Async::Timer::Periodic->new(
        interval => 0.01,
        on_tick  => sub {
            return unless @open == 2 && ++$ticks == 3;
            $open[$_]->done("call $_") for 1, 0;
        },
    );
    $loop->add($timer->start);
    $server->register_tool(name => 'wait', code => sub { push @open, $loop->new_future; $open[-1] });
    is_deeply [Future->needs_all(start('wait'), start('wait'))->get], ['call 0', 'call 1'];
    $loop->remove($timer);
};

subtest 'a handler that blocks on a Future holds up no call behind it' => sub {
    my $gate = $loop->new_future;
    $server->register_tool(name => 'block', code => sub { $gate->get });
    $server->register_tool(name => 'open',  code => sub { $gate->done('through'); 'opened' });
    is_deeply [Future->needs_all(start('block'), start('open'))->get], ['through', 'opened'];
};

subtest 'a handler can call its own server' => sub {
    $server->register_tool(name => 'inner', code => sub { 'inside' });
    $server->register_tool(name => 'outer', code => sub { $server->call_tool('inner') });
    is start('outer')->get, 'inside';
};

subtest 'a timeout cancels the Future, and a call that has ended stays harmless' => sub {
    my ($never, $kept) = ($loop->new_future);
    $server->register_tool(name => 'never', timeout => 0.3, code => sub ($, $call) { $kept = $call; $never });
    # The timeout can pass before the handler is entered.
    like start('never')->get, qr/did not finish/ until $kept;
    $loop->loop_once until $never->is_cancelled;
    ok $kept->is_cancelled;
    $kept->report_progress(1);
    like $kept->list_roots->failure, qr/has ended/;
    like eval { $kept->target } // $@, qr/answered already/;
};

subtest 'HTTP starts and stops in the loop, more than once' => sub {
    for my $port (0, '0') {
        like $server->start_http(port => $port, origin_allow => 'https://a.example'), qr{\Ahttp://127\.0\.0\.1:\d+/mcp\z};
        my $stopped = $server->stopped;
        $loop->loop_once(0);
        ok !$stopped->is_ready;
        $server->stop->get;
        ok $stopped->is_done;
    }
};

subtest "a signal waits for Perl's own thread" => sub {
    # system() blocks SIGCHLD like this. On one of the library's threads, Perl's handler would crash.
    my $caught = 0;
    local $SIG{CHLD} = sub { $caught++ };
    my $set = POSIX::SigSet->new(SIGCHLD);
    sigprocmask(SIG_BLOCK, $set);
    kill CHLD => $$;
    start('inner')->get for 1 .. 20;
    is $caught, 0;
    sigprocmask(SIG_UNBLOCK, $set);
    $loop->loop_once(0);
    is $caught, 1;
};

done_testing;
