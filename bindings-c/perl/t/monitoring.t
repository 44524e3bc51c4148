use v5.36;

use IO::Async::Loop;
use JSON::PP qw(decode_json);
use Test::More;

use Ferrule;

alarm 60;

my $loop   = IO::Async::Loop->new;
my $logged = $loop->new_future;
my $server = Ferrule->new(name => 'desk', audit => 1, on_log => sub (@line) { $logged->done(@line) });
$loop->add($server);
$server->register_resource(uri => "note://caf\N{U+e9}", code => sub (@) { 'text' });
$server->request('resources/read', { uri => "note://caf\N{U+e9}" });

like $server->metrics, qr{^ferrule_calls_total\{kind="resource",name="note://caf\N{U+e9}",outcome="ok"\} 1$}m,
  'the metrics are text, and count the call';

my ($level, $line) = $logged->get;
utf8::encode($line);
is_deeply [ $level, decode_json($line)->@{qw(kind outcome)} ], [qw(notice resource ok)], 'the call is audited';

done_testing;
