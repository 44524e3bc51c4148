package Ferrule::Error;

use v5.36;

use overload '""' => sub ($self, @) { $self->{message} }, bool => sub { 1 }, fallback => 1;

sub new   ($class, $message, %details) { bless { %details{qw(code data)}, message => "$message" }, $class }
sub throw ($class, @arguments)         { die $class->new(@arguments) }

sub message ($self) { $self->{message} }
sub code    ($self) { $self->{code} }
sub data    ($self) { $self->{data} }

sub TO_JSON ($self) { +{ %$self{qw(code message data)} } }

sub _from_wire ($class, $error) { $class->new($error->{message}, %$error) }

1;

__END__

=head1 NAME

Ferrule::Error - a failure whose text is meant for the client

=head1 SYNOPSIS

    Ferrule::Error->throw("There is no ticket $id.");
    Ferrule::Error->throw('Out of range', code => -32602, data => { most => 10 });
    return Future->fail(Ferrule::Error->new('The printer is off.'));

=head1 DESCRIPTION

A handler that dies with anything else shows the client only a reference to the log. With this class the client sees
the message: as a result with C<isError> from a tool, and as error -32603 from anything else. With a C<code> it is sent
as that JSON-RPC error.

L<Ferrule/request> and the questions of L<Ferrule::Call> fail with one too. As a string it is its message.

=head1 METHODS

=head2 new, throw

Each takes the message, and optionally C<code> and C<data>. C<throw> dies with the new error.

=head2 message, code, data

What it was made with.

=cut
