# The least that a Perl server with these tools can do: Cpanel::JSON::XS on a bare socket, with no check at all.
use v5.36;

use Cpanel::JSON::XS ();
use IO::Socket::INET;
use Socket qw(IPPROTO_TCP MSG_WAITALL TCP_NODELAY);

my $json = Cpanel::JSON::XS->new->utf8->allow_nonref;
my $text = Cpanel::JSON::XS->new->latin1->allow_nonref;

sub with_data ($value) {
    my $data = $json->encode($value);
    my $structured = ref $value eq 'HASH' ? $data : qq({"result":$data});
    return '{"content":[{"type":"text","text":' . $text->encode($data) . qq(}],"structuredContent":$structured});
}

my %actions = (
    add    => sub ($args) { with_data($args->{a} + $args->{b}) },
    count  => sub ($args) { with_data(scalar(ref $args->{value} eq 'HASH' ? keys $args->{value}->%* : $args->{value}->@*)) },
    mirror => sub ($args) { with_data($args->{value}) },
);
my $action = $actions{ $ENV{BENCH_ACTION} // 'add' };

my $listener = IO::Socket::INET->new(LocalAddr => "127.0.0.1:$ENV{BENCH_PORT}", Listen => 8) or die $@;
while (my $connection = $listener->accept) {
    setsockopt $connection, IPPROTO_TCP, TCP_NODELAY, 1;
    while (sysread $connection, my $first, 1 << 16) {
        my ($head, $body) = split /\r\n\r\n/, $first, 2;
        my ($length) = $head =~ /content-length: (\d+)/i;
        if ($length > length $body) { recv $connection, my $rest, $length - length $body, MSG_WAITALL; $body .= $rest }
        my $request = $json->decode($body);
        my $reply   = qq({"id":$request->{id},"result":) . $action->($request->{params}{arguments}) . '}';
        syswrite $connection, "HTTP/1.1 200 OK\r\ncontent-length: " . length($reply) . "\r\n\r\n$reply";
    }
}
