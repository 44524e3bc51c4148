package Ferrule::Convert;

# Perl's values as the UTF-8 and the JSON that libferrule takes. Private to Ferrule.

use v5.36;
no warnings qw(experimental::builtin nonchar numeric recursion);

use builtin qw(blessed created_as_number is_bool);
use Cpanel::JSON::XS ();
use Exporter         qw(import);
use MIME::Base64     qw(encode_base64);
use Scalar::Util     qw(looks_like_number);

our @EXPORT_OK = qw(from_json to_json to_string to_bytes bytes_in with_boolean_hints with_content_as_strings);

use constant DEEPEST => 512;

# Inf and NaN are written as they are, so that the library refuses them. By default they would become null.
my $encoder = Cpanel::JSON::XS->new->utf8->allow_nonref->canonical->convert_blessed->allow_bignum->stringify_infnan(2);
my $decoder = Cpanel::JSON::XS->new->utf8->allow_nonref->allow_dupkeys;

sub from_json ($bytes) { $decoder->decode($bytes) }
sub to_json   ($value) { $encoder->encode(_is_plain([$value], 0) ? $value : _as_created([$value], 0)->[0]) }

# The encoder would write the result of a comparison as 1 or "", and a string that was compared with < as a number.
# Looking for those takes half as long as the copy that mends them.
sub _is_plain ($value, $depth) {
    # Then & tells whether a string has been used as a number.
    no feature 'bitwise';
    return 0 if $depth > DEEPEST;
    for my $item (ref $value eq 'ARRAY' ? @$value : values %$value) {
        if (ref $item) {
            next     if blessed $item;
            return 0 if (ref $item eq 'HASH' || ref $item eq 'ARRAY') && !_is_plain($item, $depth + 1);
        }
        elsif (!created_as_number($item)) {
            return 0 if looks_like_number($item) ? length('' & $item) : !length $item && is_bool($item);
        }
    }
    return 1;
}

# This copies an array or a hash in one loop, since a call for each item would take longer than the encoding.
sub _as_created ($value, $depth) {
    die "the value holds itself, or is nested too deeply\n" if $depth > DEEPEST + 1;
    my $copy = ref $value eq 'ARRAY' ? [@$value] : ref $value eq 'HASH' ? {%$value} : return $value;
    for my $item (ref $copy eq 'ARRAY' ? @$copy : values %$copy) {
        if    (ref $item)                                  { $item = _as_created($item, $depth + 1) }
        elsif (created_as_number($item) || !defined $item) { next }
        else                                               { $item = is_bool($item) ? $item ? \1 : \0 : "$item" }
    }
    return $copy;
}

sub to_bytes ($text) {
    utf8::encode(my $bytes = "$text");
    return $bytes;
}

sub bytes_in ($reference) {
    defined $$reference or die "a reference to a string must hold bytes, not undef\n";
    utf8::downgrade(my $bytes = "$$reference", 1) or die "a reference to a string must hold bytes, not characters\n";
    return $bytes;
}

# For a C string, which a NUL would cut short. Undef stays undef, which is NULL.
sub to_string ($text) { defined $text ? to_bytes($text) =~ s/\0/\\0/gr : undef }

# readOnlyHint => 1 must be true on the wire, or clients refuse the whole list.
sub with_boolean_hints ($annotations) {
    return { map { $_ => /Hint\z/ ? !!$annotations->{$_} : $annotations->{$_} } keys %$annotations };
}

# text => $sum is text to a Perl programmer, and a number to the encoder. A reference to bytes becomes base64.
sub with_content_as_strings ($value, $depth = 0) {
    return $value                                                    if !defined $value || $depth > 8;
    return "$value"                                                  if !ref $value;
    return [map { with_content_as_strings($_, $depth + 1) } @$value] if ref $value eq 'ARRAY';
    return $value                                                    if ref $value ne 'HASH';
    my @textual = grep { exists $value->{$_} } qw(content contents messages resource text);
    my @binary  = grep { ref $value->{$_} eq 'SCALAR' } qw(data blob);
    return {
        %$value,
        (map { $_ => with_content_as_strings($value->{$_}, $depth + 1) } @textual),
        (map { $_ => encode_base64(bytes_in($value->{$_}), '') } @binary),
    };
}

1;
