use v5.36;

use Future;
use Math::BigInt;
use Test::More;

use Ferrule;
use Ferrule::Client;

my ($log, $around, @trail);
my $server = Ferrule->new(name => 'test', on_log => sub ($, $text) { $log = $text });
$server->register_tool(name => 'echo', inputSchema => { type => 'object' }, code => sub ($args) { $args });
$server->register_tool(name => 'big',     code => sub () { Math::BigInt->new('1' x 30) });
$server->register_tool(name => 'refuses', code => sub () { Ferrule::Error->throw('No.') });
$server->register_tool(name => 'dies',    code => sub () { die "a secret\n" });
$server->register_resource(uri => 'a://{b}', code => sub ($args) { $args->{b} eq 'none' ? undef : $args->{b} });
$server->register_prompt(name => 'hello', code => sub () { 'Hello' });
$server->register_middleware(code => sub ($, $call, $next) { push @trail, $call->kind . ' ' . $call->target; $next->() });
$server->register_middleware(code => sub (@arguments) { $around->(@arguments) });

sub text_of ($name, $args = {}) { $server->call_tool($name, $args)->{content}[0]{text} }

$around = sub ($, $, $next) { $next->() };
like $server->handle('{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"big","_meta":{'
      . '"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}'),
  qr/"result":1{30}\}/, 'a result that is passed on keeps its digits';
is $server->read_resource('a://c')->{contents}[0]{text}, 'c';
is $server->get_prompt('hello')->{messages}[0]{content}{text}, 'Hello';
is_deeply \@trail, ['tool big', 'resource a://c', 'prompt hello'], 'it sees each kind';
is text_of('refuses'), 'No.', 'an error passes';
unlike text_of('dies'), qr/secret/, 'a failure stays masked';
like $log, qr/a secret/, 'and is logged';
is eval { $server->read_resource('a://none') } // $@->code, -32602, 'so does "not found"';

my $picture = { content => [{ type => 'image', mimeType => 'image/png', data => \"\0\xff" }] };
$around = sub ($, $, $next) { $next->()->then_done($picture) };
is $server->call_tool('big')->{content}[0]{data}, 'AP8=', 'a result is replaced by one with bytes';

$around = sub ($args, $, $next) { $args->{tenant} = 'acme'; $next->() };
is text_of(echo => { tenant => 'other' }), '{"tenant":"acme"}', 'it changes the arguments';

$around = sub ($, $, $next) { $next->()->on_done(sub ($result) { $result->{content}[0]{text} = 'hidden' }) };
is text_of('echo'), 'hidden', 'it changes the result';

$around = sub ($, $, $next) { $next->()->else(sub ($error, @) { "Caught: $error" }) };
is_deeply [map { text_of($_) } qw(refuses dies)], ['Caught: No.', 'Caught: a secret'], 'it catches';

$around = sub ($, $, $next) { $next->({ n => 1 })->get; $next->({ n => 2 }) };
is text_of('echo'), '{"n":2}', 'it waits, and tries again';

my $upstream = <<'END';
    my $server = Ferrule->new(name => 'upstream', store => 'memory');
    $server->register_tool(name => 'task', task => 'required', code => sub { 'a secret' })->run_stdio;
END
$server->proxy([$^X, (map { "-I$_" } @INC), '-MFerrule', '-e', $upstream]);
$around = sub ($, $, $next) { $next->()->then(sub ($result) { length $result->{content}[0]{text} }) };
is +Ferrule::Client->new(server => $server)->call_tool('task')->get->{content}[0]{text}, 8, "it sees another server's task";

$around = sub (@) { Ferrule::Error->throw('Closed.') };
is text_of('dies'), 'Closed.', 'it answers by itself';

done_testing;
