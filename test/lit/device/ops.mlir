// RUN: %roundtrip

// CHECK: device.target = #device.target<"adreno-740", fp64 = true, clml_version = 5>
builtin.module attributes {device.target = #device.target<"adreno-740", clml_version = 5, fp64 = true>} {
}

// -----

// CHECK: device.target = #device.target<"Core\C2\AE", kind = "cpu", compute_units = 2>
builtin.module attributes {device.target = #device.target<"Core\C2\AE", kind = "cpu", compute_units = 2>} {
}

// -----

func.func @copies(%x: tensor<2x5x3x3xf32>) {
  // CHECK: to tensor<2x5x3x3xf32, #device.placement<opencl, "global.texture", block 1 by 4>> from Conv "first"
  %a = device.copy %x : tensor<2x5x3x3xf32> to tensor<2x5x3x3xf32, #device.placement<opencl, "global.texture">> from Conv "first"
  // CHECK: #device.placement<clml, "global.texture-weight", block 0 by 4>
  %b = device.copy %x : tensor<2x5x3x3xf32> to tensor<2x5x3x3xf32, #device.placement<clml, "global.texture-weight">>
  // CHECK: #device.placement<opencl, "global.texture-nhwc", block 3 by 4>
  %c = device.copy %x : tensor<2x5x3x3xf32> to tensor<2x5x3x3xf32, #device.placement<opencl, "global.texture-nhwc", block 3 by 4>>
  // CHECK: #device.placement<opencl, "global", block 1 by 8>
  %d = device.copy %x : tensor<2x5x3x3xf32> to tensor<2x5x3x3xf32, #device.placement<opencl, "global", block 1 by 8>>
  func.return
}

func.func @call(%x: tensor<4xf32>) {
  // CHECK: device.call "host"(%x) payload [1, 255] : tensor<2xui8> : (tensor<4xf32>) -> (tensor<4xf32>, tensor<i1>)
  %a, %b = device.call "host"(%x) payload [1, 255] : tensor<2xui8> : (tensor<4xf32>) -> (tensor<4xf32>, tensor<i1>)
  func.return
}

// -----

// CHECK: #device.target<"mali", features = [a, b], quirks = [c], rates.straggling = 0.00001, rates.line_bytes = 64, rates.load_latency = 900.0>
builtin.module attributes {device.target = #device.target<"mali", rates.load_latency = 900, quirks = [c], features = [b, a], rates.line_bytes = 64, rates.straggling = 1.0e-5>} {
}
