use v5.36;

use File::Temp qw(tempdir);
use Test::More;

use Ferrule;

my $thing  = 'com.example/thing';
my $server = Ferrule->new(name => 'test', extensions => { $thing => {} });

$server->register_tool(name => 'show', app => 'ui://test/page', appOnly => 1, code => sub { 'shown' });
is_deeply $server->find_tool('show')->{_meta}{ui}, { resourceUri => 'ui://test/page', visibility => ['app'] }, 'an app';

$server->register_method(
    name      => 'tools/count',
    extension => $thing,
    code      => sub ($, $call) { $call->close_stream; return { agreed => $call->extensions, span => $call->span->{name} } },
);
my $meta = {
    'io.modelcontextprotocol/protocolVersion'    => '2026-07-28',
    'io.modelcontextprotocol/clientCapabilities' => { extensions => { $thing => { level => 1 }, 'com.example/no' => {} } },
};
my $result = $server->handle({ jsonrpc => '2.0', id => 1, method => 'tools/count', params => { _meta => $meta } })->{result};
is_deeply [$result->@{qw(agreed span)}], [{ $thing => { level => 1 } }, 'tools/count'], "an extension's method";

my $folder = tempdir(CLEANUP => 1) . "/f\xc3\xa6rdigheder";
mkdir $folder or die $!;
open my $file, '>', "$folder/SKILL.md" or die $!;
print $file "---\nname: refunds\ndescription: Refund an order.\n---\n";
close $file;
$server->add_skills($folder);
is $server->request('skills/list')->{skills}[0]{uri}, 'skill://refunds/SKILL.md', 'a skill';
like eval { $server->add_skills("$folder/none") } // $@, qr/cannot open/, 'a missing folder';

done_testing;
