package Ferrule::Result;

# Tells a whole result from data that has some of the same keys. Private to Ferrule.

use v5.36;
no warnings qw(experimental::builtin);

use builtin    qw(blessed);
use Exporter   qw(import);
use List::Util qw(all any first);

our @EXPORT_OK = qw(is_media is_result lone_media);

my @BLOCK_TYPES = qw(text image audio resource resource_link);

my %IS_RESULT = (
    tool => sub ($hash) {
        return !!0 unless _is_result_of($hash, qw(content structuredContent isError));
        return !!1 if exists $hash->{structuredContent} || exists $hash->{isError};
        my $content = $hash->{content};
        return all { _is_block($_) } ref $content eq 'ARRAY' ? @$content : $content;
    },
    resource => sub ($hash) {
        return _is_result_of($hash, qw(contents ttlMs cacheScope)) && _is_list_of($hash->{contents}, \&_is_contents);
    },
    prompt => sub ($hash) {
        return _is_result_of($hash, qw(messages description)) && _is_list_of($hash->{messages}, \&_is_message);
    },
);

# $kind is that of the call. A request for input counts as a result.
sub is_result ($kind, $value) {
    return ref $value eq 'HASH' && $IS_RESULT{$kind} && ($IS_RESULT{$kind}->($value) || _asks($value));
}

# Whether it is a block with a reference to bytes, or blocks among which one is. Neither can be data.
sub is_media ($value) {
    my $blocks = ref $value eq 'ARRAY' ? $value : [$value];
    return !!0 unless _is_block(first { ref } @$blocks) && all { _is_block($_) } @$blocks;
    return any { ref $_ eq 'HASH' && $_->{mimeType} && ref $_->{data} eq 'SCALAR' } @$blocks;
}

# The block of a result that is just a picture or a sound as bytes, which the library encodes many times as fast.
sub lone_media ($result) {
    my ($block, @others) = ref $result->{content} eq 'ARRAY' ? $result->{content}->@* : $result->{content};
    return !!0 if @others || keys %$result != 1 || ref $block ne 'HASH' || keys %$block != 3;
    my ($type) = ($block->{mimeType} // '') =~ m{\A(image|audio)/};
    return $type && $type eq $block->{type} && ref $block->{data} eq 'SCALAR' && $block;
}

sub _asks ($hash) {
    return !!0 unless _is_result_of($hash, qw(inputRequests requestState));
    my $questions = $hash->{inputRequests} // return defined $hash->{requestState};
    return ref $questions eq 'HASH' && _is_list_of([values %$questions], sub ($question) { $question->{method} });
}

sub _is_block ($value) {
    return defined $value if !ref $value || blessed $value;
    return ref $value eq 'HASH' && any { $_ eq ($value->{type} // '') } @BLOCK_TYPES;
}

sub _is_contents ($hash) {
    return defined($hash->{text} // $hash->{blob})
      && _has_only($hash, qw(uri name title mimeType text blob annotations _meta));
}

sub _is_message ($hash) { exists $hash->{content} && (exists $hash->{role} || keys %$hash == 1) }

sub _is_result_of ($hash, @keys) { _has_only($hash, @keys, qw(_meta resultType)) }

sub _has_only ($hash, @keys) { keys %$hash == grep { exists $hash->{$_} } @keys }

# An object writes its own JSON, so it is taken on trust.
sub _is_list_of ($list, $fits) {
    return ref $list eq 'ARRAY' && all { blessed $_ || ref $_ eq 'HASH' && $fits->($_) } @$list;
}

1;
