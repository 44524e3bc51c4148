#!/usr/bin/env perl
# A server with add(a, b), on stdio; --port N serves HTTP.
use v5.36;

use Ferrule;
use Getopt::Long;

my $server = Ferrule->new(name => 'quickstart');

$server->register_tool(
    name        => 'add',
    description => 'Add two integers.',
    inputSchema => {
        type                 => 'object',
        properties           => { a => { type => 'integer' }, b => { type => 'integer' } },
        required             => ['a', 'b'],
        additionalProperties => \0,
    },
    code => sub ($args, $call) { return $args->{a} + $args->{b} },
);

GetOptions('port=i' => \my $port) or exit 2;
defined $port ? $server->run_http(port => $port) : $server->run_stdio;
