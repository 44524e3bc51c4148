use v5.36;
use utf8;

use Test::More;

use Ferrule;

sub croaks ($code, $pattern, $name) {
    like eval { $code->(); 'it lived' } // $@, qr/$pattern.* at \Q${\ __FILE__}\E line/s, $name;
}

my $server = Ferrule->new(name => 'test', on_log => sub { });
my @code   = (code => sub { 'ok' });

$server->register_tool(name => 'a', description => 'Größe ☃', annotations => { readOnlyHint => 0, title => 'A' }, @code);
is $server->find_tool('a')->{description}, 'Größe ☃', 'a definition keeps its characters';
isa_ok $server->find_tool('a')->{annotations}{readOnlyHint}, 'JSON::PP::Boolean', 'a hint';
is $server->find_tool($_), undef, 'an unknown tool is undef' for 'b', "a\0b";

croaks sub { $server->register_tool(name => 'a', @code) }, '"a" is already registered', 'a duplicate name';
croaks sub { $server->register_tool(name => 'b') },        'code must be',              'no code';
croaks sub { $server->register_tool(name => 'b', inputschema => {}, @code) }, 'inputschema.*inputSchema', 'a typo';
croaks sub { $server->register_tool(name => 'b', inputSchema => { type => 'array' }, @code) }, 'object', 'a bad schema';
croaks sub { Ferrule->new },                               'needs a name',              'no name';
croaks sub { Ferrule->new(name => 'a', verison => 1) },    'verison',                   'an unknown setting';
croaks sub { $server->run_http(prot => 0) },               'prot',                      'an unknown HTTP option';
croaks sub { $server->start_http(port => 0) },             'add the server to a loop',  'starting outside a loop';
croaks sub { $server->handle('☃') },                       'UTF-8 bytes',               'characters for bytes';
is $server->loop, undef, 'a borrowed loop is given back, even after a croak';

$server->register_resource(uri => $_, @code) for 'a://b', 'a://{c}/d';
$server->register_prompt(name => 'p', arguments => [{ name => 'x', required => 1 }], @code);
is_deeply [map { $_->{name} } $server->list_tools, $server->list_resources, $server->list_resource_templates],
  ['a', 'a://b', 'a://{c}/d'], 'lists';
is $server->find_resource('a://{c}/d')->{uriTemplate}, 'a://{c}/d', 'a template is found as a resource';
ok $server->find_prompt('p')->{arguments}[0]{required},            'required => 1';
ok $server->remove_prompt('p') && !$server->remove_prompt('p'),    'removing says whether there was one';

subtest 'code is released with its tool, and with its server' => sub {
    my $released = 0;
    sub Guard::DESTROY ($guard) { ${ $guard->{count} }++ }
    my $guarded = sub { my $guard = bless { count => \$released }, 'Guard'; (code => sub { $guard }) };
    my $other   = Ferrule->new(name => 'other');
    $other->register_tool(name => $_, $guarded->()) for qw(x y);
    $other->remove_tool('x');
    $other->request('tools/list');
    is $released, 1;
    undef $other;
    is $released, 2;
};

subtest include => sub {
    my $part = Ferrule->new(name => 'part');
    $part->register_tool(name => 'wait', code => sub ($, $call) { $call->loop->new_future->done_later('waited') });
    $server->include($part, 'part');
    undef $part;
    is $server->call_tool('part_wait')->{content}[0]{text}, 'waited';
};

subtest 'the run tool' => sub {
    my $validator = sub ($command, $) { $command =~ /secret/ ? 'No secrets.' : $command =~ /yes/ ? 1 : 0 };
    $server->register_shell(allowed_commands => ['echo'], validator => $validator);
    $server->register_shell(allowed_commands => ['echo'], tool_name => 'unjudged');
    my $run = sub ($tool, $command) { $server->call_tool($tool, { command => $command }) };
    is $run->(run => 'echo yes')->{structuredContent}{stdout}, "yes\n";
    like $run->(run => 'echo secret')->{content}[0]{text}, qr/No secrets/;
    ok $run->(run       => $_)->{isError} for 'echo no', 'ls yes';
    ok !$run->(unjudged => 'echo no')->{isError};
};

subtest handle => sub {
    my $hello = { protocolVersion => '2025-06-18', capabilities => {}, clientInfo => { name => 'c', version => '1' } };
    is $server->handle({ jsonrpc => '2.0', id => 1, method => 'initialize', params => $hello })->{result}{protocolVersion},
      '2025-06-18';
    is $server->handle({ jsonrpc => '2.0', method => 'notifications/initialized' }), undef;
    is $server->handle('{"jsonrpc":"2.0","id":2,"method":"ping"}'), '{"jsonrpc":"2.0","id":2,"result":{}}';
    like $server->handle('{'), qr/-32700/;
};

done_testing;
