use v5.36;

use IO::Async::Loop;
use Test::More;

use Ferrule;

my $loop   = IO::Async::Loop->new;
my $server = Ferrule->new(name => 'desk', auth => { tokens => ['unused'] });
$loop->add($server);

my @wipe = ('tools/call', { name => 'wipe' });
my %ways = (
    at_once => sub (@) { $server->request(@wipe) },
    in_turn => sub (@) { $server->request_async('tools/list')->then(sub (@) { $server->request_async(@wipe) }) },
    later   => sub ($, $call) {
        $loop->delay_future(after => 0)->then(sub (@) { $call->as_caller(sub { $server->request_async(@wipe) }) });
    },
);
$server->register_tool(name => $_, code => $ways{$_}) for keys %ways;
$server->register_tool(name => 'wipe', scopes => ['wipe'], code => sub ($, $call) { $call->principal->{subject} });

sub call ($name, @options) {
    my %meta = (
        'io.modelcontextprotocol/protocolVersion'    => '2026-07-28',
        'io.modelcontextprotocol/clientCapabilities' => {},
    );
    my $message = { jsonrpc => '2.0', id => 1, method => 'tools/call', params => { name => $name, _meta => \%meta } };
    my $response = $server->handle($message, @options);
    return $response->{error}{message} // $response->{result}{content}[0]{text};
}

like call('wipe'), qr/no principal/, 'handle needs a principal';
for my $name ('wipe', sort keys %ways) {
    like call($name, principal => { subject => 'root', scopes => ['wipe'] }), qr/root/, "$name has the principal";
    like call($name, principal => { subject => 'ann' }), qr/the scope wipe/, "$name has only its scopes";
}

$server->register_tool(
    name => 'lost',
    code => sub (@) { $loop->delay_future(after => 0)->then(sub (@) { $server->request_async(@wipe) }) },
);
like call('lost', principal => { subject => 'ann' }), qr/name the principal/, 'code that has lost its caller has no scopes';

done_testing;
