# Ferrule with Perl tools. contenders.py describes the environment variables.
use v5.36;

use Cpanel::JSON::XS qw(decode_json);
use Ferrule;

my $server  = Ferrule->new(name => 'bench');
my $integer = { type => 'integer' };
my $picture;

my %actions = (
    count  => sub ($value) { ref $value eq 'HASH' ? scalar keys %$value : scalar @$value },
    mirror => sub ($value) { $value },
    image  => sub ($size) {
        $picture //= substr pack('C*', 0 .. 255) x ($size / 256 + 1), 0, $size;
        return { content => [{ type => 'image', mimeType => 'image/png', data => \$picture }] };
    },
);

$server->register_tool(
    name         => 'add',
    inputSchema  => { type => 'object', properties => { a => $integer, b => $integer }, required => ['a', 'b'] },
    outputSchema => { type => 'object', properties => { result => $integer },           required => ['result'] },
    code         => sub ($args, $call) { $args->{a} + $args->{b} },
);
if (my $definition = $ENV{BENCH_DEFINITION}) {
    my $action = $actions{ $ENV{BENCH_ACTION} } // $actions{count};
    $server->register_tool(decode_json($definition)->%*, code => sub ($args, $call) { $action->($args->{value}) });
}
$ENV{BENCH_HOST} ? under_starman() : $server->run_http(port => 0 + $ENV{BENCH_PORT});

sub fixed_reply ($env) {
    $env->{'psgi.input'}->read(my $body, $env->{CONTENT_LENGTH});
    state $reply = $ENV{BENCH_FIXED};
    return [200, ['content-type' => 'application/json', 'content-length' => length $reply], [$reply]];
}

sub under_starman () {
    require Plack::Loader;
    # The worker would outlive a master that is killed, so the whole group ends with standard input.
    setpgrp;
    if (!(fork // die "cannot fork: $!")) { () = <STDIN>; kill KILL => 0 }
    # With keep-alive, the one worker would stay with one connection.
    my @options = (listen => ["127.0.0.1:$ENV{BENCH_PORT}"], workers => 1, keepalive => 0, max_requests => 1e9);
    Plack::Loader->load(Starman => @options)->run($ENV{BENCH_FIXED} ? \&fixed_reply : $server->psgi_app);
}
