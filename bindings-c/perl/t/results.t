use v5.36;
use utf8;

use Cpanel::JSON::XS ();
use Future;
use Math::BigInt;
use Test::More;

use Ferrule;

my $log;
my $server = Ferrule->new(name => 'test', on_log => sub ($level, $text) { $log = "$level: $text" });
my $json   = Cpanel::JSON::XS->new->canonical->allow_nonref;

sub result_of ($code, $args = {}) {
    $server->remove_tool('t');
    $server->register_tool(name => 't', inputSchema => { type => 'object' }, code => $code);
    return $server->call_tool(t => $args);
}

sub gives ($value, $field, $expected) {
    is $json->encode(result_of(sub { $value })->{$field}), $expected, $expected =~ s/[^ -~]/?/gr;
    is $json->encode(result_of(sub { Future->done($value) })->{$field}), $expected, 'and from a Future';
}

sub fails ($code, $logged) {
    my $result = result_of($code);
    ok $result->{isError}, 'is an error';
    like $result->{content}[0]{text}, qr/\AThe tool "t" failed with an internal error \(reference \w+\)\z/;
    like $log,                        qr/\Aerror: .*$logged/;
}

gives "caf\xe9",   content => '[{"text":"café","type":"text"}]';
gives "☃😀\0",     content => '[{"text":"☃😀\u0000","type":"text"}]';
gives '0',         content => '[{"text":"0","type":"text"}]';
gives undef,       content => '[]';
gives 0,           structuredContent => '{"result":0}';
gives 1 > 2,       structuredContent => '{"result":false}';
gives [1, '2'],    structuredContent => '{"result":[1,"2"]}';
gives Math::BigInt->new('1' x 30), content => '[{"text":"' . '1' x 30 . '","type":"text"}]';
gives +{ a => 1 == 1, b => !1, c => \1, d => Cpanel::JSON::XS::false, 'é' => '☃' },
  structuredContent => '{"a":true,"b":false,"c":true,"d":false,"é":"☃"}';
my ($zip, $count) = ('90210', 7);
ok $zip > 1000 && "$count" eq '7', 'a string is used as a number, and a number as a string';
gives +{ zip => $zip, count => $count }, structuredContent => '{"count":7,"zip":"90210"}';
gives +{ content => [{ type => 'text', text => 5 }] }, content => '[{"text":"5","type":"text"}]';
gives +{ structuredContent => { text => 5 } }, structuredContent => '{"text":5}';
gives +{ content => 'no', isError => $_ }, isError => 'true'  for 1, '1', \1, !0;
gives +{ content => 'no', isError => $_ }, isError => 'false' for 0, '0', '', \0, !1, undef;

my $picture = { type => 'image', mimeType => 'image/png', data => \"\0\xff" };
my $written = '{"data":"AP8=","mimeType":"image/png","type":"image"}';
gives +{ content => [$picture] },                         content => "[$written]";
gives +{ content => $picture },                           content => "[$written]";
gives +{ content => [{ %$picture, data => 'AP8=' }] },    content => "[$written]";
gives +{ content => [$picture, 'a'] },                    content => qq([$written,{"text":"a","type":"text"}]);
gives +{ content => [$picture], isError => 1 },           isError => 'true';
gives +{ content => [{ %$picture, type => 'audio' }] },   content => '[' . $written =~ s/"image"/"audio"/r . ']';
gives +{ content => [{ %$picture, _meta => { a => 1 } }] }, content => '[{"_meta":{"a":1},' . substr "$written]", 1;
gives +{ content => [{ type => 'resource', resource => { uri => 'a://b', blob => \"\0\xff" } }] },
  content => '[{"resource":{"blob":"AP8=","uri":"a://b"},"type":"resource"}]';
gives $picture,                                        content => "[$written]";
gives [$picture, 'a'],                                 content => qq([$written,{"text":"a","type":"text"}]);
gives +{ content => [{ %$picture, data => "AP8=\n" }] }, content => "[$written]";
fails sub { +{ %$picture, data => \'☃' } },                          'must hold bytes';
fails sub { +{ %$picture, data => \undef } },                        'not undef';
fails sub { +{ content => [{ %$picture, data => "\x89PNG\r\n" }] } }, 'must be base64';
{
    my @warnings;
    local $SIG{__WARN__} = sub ($text) { push @warnings, $text };
    my $length = result_of(sub ($args, $) { length $args->{text} }, { text => "\x{ffff}" })->{content}[0]{text};
    is_deeply [$length, @warnings], [1], 'a non-character arrives without a warning';
}

my @lookalikes = (
    { id      => 1, content => 'body' },
    { role    => 'assistant', content => [{ type => 'text', text => 'Hi' }] },
    { content => { title => 'A page' } },
    { content => [{ type => 'paragraph' }] },
    { content => [[1, 2]] },
    { content => undef },
    { line    => 7, isError           => 1 },
    { id      => 1, structuredContent => {} },
    { id      => 1, requestState      => 'pending' },
    { inputRequests => 3 },
    { inputRequests => { open => 3 } },
    { requestState  => undef },
    { path     => '/a', contents => [{ text => 'a' }] },
    { contents => 'a' },
    { contents => ['a.txt'] },
    { contents => [{ id => 1, text => 'a' }] },
    { thread   => 1, messages => [{ content => 'Hi' }] },
    { messages => 3 },
    { messages => [{ from => 'ann', content => 'Hi' }] },
    { _meta    => {} },
    [{ id => 1, content => 'body' }],
);
my $data;
$server->register_resource(uri => 'a://data', code => sub { $data });
$server->register_prompt(name => 'data', code => sub { $data });
for (@lookalikes) {
    $data = $_;
    my @texts = (
        eval { result_of(sub { $data })->{content}[0]{text} }           // "$@",
        eval { $server->read_resource('a://data')->{contents}[0]{text} } // "$@",
        eval { $server->get_prompt('data')->{messages}[0]{content}{text} } // "$@",
    );
    is_deeply \@texts, [($json->encode($data)) x 3], 'data: ' . $json->encode($data);
}
gives +{ id => 1, content => 'body' },      structuredContent => '{"content":"body","id":1}';
gives +{ content => 'body', _meta => {} }, content           => '[{"text":"body","type":"text"}]';
fails sub { +{ content => [{ type => 'text', txt => 'a slip' }] } }, 'needs a string';

my $sent = { text => '☃é', yes => \1, no => \0, none => undef, whole => 9007199254740993, half => 0.5, digits => '12' };
is $json->encode(result_of(sub ($args, $) { $args }, $sent)->{structuredContent}), $json->encode($sent), 'a round trip';
is result_of(sub ($args, $) { length $args->{text} }, $sent)->{content}[0]{text}, 2, 'arguments are characters';

my $own = { content => [{ type => 'text', text => 5 }] };
result_of(sub { $own });
is $json->encode($own), '{"content":[{"text":5,"type":"text"}]}', "the handler's own value is not changed";

fails sub { die "a sécret\n" },              'a sécret';
fails sub { die { code => 1 } },             'HASH';
fails sub { Future->fail('refused', 'io') }, 'refused';
fails sub { Future->new->cancel },           'cancelled';
fails sub { 9**9**9 },                       'not JSON';
fails sub { +{ f => sub { } } },             'CODE';
fails sub { \'☃' },                          'must hold bytes';
fails sub { my $cycle = []; push @$cycle, $cycle; $cycle }, 'holds itself';

for my $code (sub { Ferrule::Error->throw('Nö.') }, sub { Future->fail(Ferrule::Error->new('Nö.'), 'category') }) {
    my $result = result_of($code);
    ok $result->{isError};
    is $result->{content}[0]{text}, 'Nö.', 'a deliberate error shows its text';
}
eval { result_of(sub { Ferrule::Error->throw('Too big', code => -32602, data => { most => 1 }) }) };
is_deeply [$@->code, "$@", $@->data], [-32602, 'Too big', { most => 1 }], 'an error with a code';

$server->register_resource(uri => 'a://full', code => sub { +{ contents => [{ text => 1 }, { blob => 'AA==' }] } });
is $json->encode($server->read_resource('a://full')->{contents}),
  '[{"text":"1","uri":"a://full"},{"blob":"AA==","uri":"a://full"}]', 'contents';

my @said = ('Hi', { role => 'assistant', content => 'Hello' });
$server->register_prompt(name => 'list', code => sub { \@said });
$server->register_prompt(name => 'full', code => sub { +{ messages => [$said[1]] } });
is_deeply [map { "$_->{role}: $_->{content}{text}" } map { $server->get_prompt($_)->{messages}->@* } qw(list full)],
  ['user: Hi', 'assistant: Hello', 'assistant: Hello'], 'messages';

$server->register_method(name => 'acme/echo', code => sub ($params, $call) { +{ content => $call->kind } });
is $server->request('acme/echo')->{content}, 'method', "a method's hash is always data";

$server->register_method(name => 'acme/about', code => sub ($, $call) { [$call->meta, $call->client_capabilities] });
my $meta = { 'acme/trace' => 7 };
is_deeply $server->request('acme/about', { _meta => $meta })->{result}, [$meta, {}], "a request's _meta is kept";
my $capable = { 'io.modelcontextprotocol/clientCapabilities' => { roots => {} } };
is_deeply $server->request('acme/about', { _meta => $capable })->{result}[1], { roots => {} }, 'with its capabilities';
ok !eval { $server->request('acme/about', { _meta => 7 }) } && $@ =~ /_meta must be an object/, 'and must be an object';

done_testing;
