package Ferrule::Response;

use v5.36;

use Carp         qw(croak);
use List::Util   qw(pairs);
use MIME::Base64 qw(encode_base64);

sub new ($class, %parts) {
    my ($status, $headers, $body) = delete @parts{qw(status headers body)};
    croak 'a response takes status, headers and body, not ', join ', ', sort keys %parts if %parts;
    my @headers = ref $headers eq 'HASH' ? %$headers : @{ $headers // [] };
    my %wire    = (status => 0 + ($status // 200), headers => [map { ["$_->[0]", "$_->[1]"] } pairs @headers]);
    if    (ref $body eq 'SCALAR') { $wire{blob} = encode_base64($$body, '') }
    elsif (ref $body)             { $wire{json} = $body }
    elsif (defined $body)         { $wire{text} = "$body" }
    return bless \%wire, $class;
}

sub TO_JSON ($self) { +{%$self} }

1;

__END__

=head1 NAME

Ferrule::Response - a route's answer with a status or headers

=head1 SYNOPSIS

    return Ferrule::Response->new(status => 201, headers => { Location => '/orders/7' }, body => { id => 7 });

=head1 DESCRIPTION

C<body> is text, a reference to a string of bytes, or data to send as JSON. C<headers> is a hash, or an array of names
and values if a name is repeated.

=cut
