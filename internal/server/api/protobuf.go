package api

import (
	"bytes"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/evenkeel-project/evenkeel/internal/kube"
)

func decodeProtobuf(body []byte, message protobufMessage, into runtime.Object) error {
	envelope, err := openEnvelope(body)
	if err != nil {
		return err
	}
	if _, err := scanProtobuf(envelope.Raw, reflect.TypeOf(into), 0); err != nil {
		return err
	}
	into.GetObjectKind().SetGroupVersionKind(envelope.GroupVersionKind())
	return message.Unmarshal(envelope.Raw)
}

func openEnvelope(body []byte) (envelope runtime.Unknown, err error) {
	body, found := bytes.CutPrefix(body, []byte(protobufMagic))
	if !found {
		return envelope, errors.New("the body does not begin as Kubernetes' protobuf does")
	}
	return envelope, envelope.Unmarshal(body)
}

// scanProtobuf counts the values in a message of the type shape, and refuses an extreme quantity.
func scanProtobuf(message []byte, shape reflect.Type, depth int) (values int, err error) {
	if depth > maxNesting {
		return 0, errors.New("the message is nested too deeply")
	}
	for shape.Kind() == reflect.Pointer || shape.Kind() == reflect.Slice {
		shape = shape.Elem()
	}
	if shape.Kind() != reflect.Struct && shape.Kind() != reflect.Map {
		return 0, nil
	}
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return 0, protowire.ParseError(length)
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		encoded := message[tagLength:length]
		message = message[length:]
		values++
		if wireType != protowire.BytesType {
			continue
		}
		content, _ := protowire.ConsumeBytes(encoded)
		if shape == kube.QuantityType && kube.HasExtremeNumber(content) {
			return 0, kube.ErrExtremeQuantity
		}
		if part := protobufFields(shape)[number]; part != nil {
			inner, err := scanProtobuf(content, part, depth+1)
			if err != nil {
				return 0, err
			}
			values += inner
		}
	}
	return values, nil
}

var protobufFieldsByType sync.Map // reflect.Type to map[protowire.Number]reflect.Type

// protobufFields gives the types of a struct's fields, or of a map entry's value, by their numbers.
func protobufFields(shape reflect.Type) map[protowire.Number]reflect.Type {
	if known, ok := protobufFieldsByType.Load(shape); ok {
		return known.(map[protowire.Number]reflect.Type)
	}
	fields := map[protowire.Number]reflect.Type{}
	if shape.Kind() == reflect.Map {
		const entryValue = 2
		fields[entryValue] = shape.Elem()
	} else {
		for member := range shape.Fields() {
			_, rest, _ := strings.Cut(member.Tag.Get("protobuf"), ",")
			digits, _, _ := strings.Cut(rest, ",")
			if number, err := strconv.ParseInt(digits, 10, 32); err == nil {
				fields[protowire.Number(number)] = member.Type
			}
		}
	}
	protobufFieldsByType.Store(shape, fields)
	return fields
}
