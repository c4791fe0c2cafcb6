// RUN: not clml-opt %s --split-input-file -p compute-to-opencl 2>&1 | filecheck %s

// CHECK: node 'sum': it computes on float64, which the target mali lacks; convert the model to float32
builtin.module attributes {device.target = #device.target<"mali">} {
  func.func @main(%x: tensor<4xf64>) -> tensor<4xf64> {
    %y = graph.scan add %x axis 0 : (tensor<4xf64>) -> tensor<4xf64> from CumSum "sum"
    func.return %y : tensor<4xf64>
  }
}

// -----

// CHECK: a tensor of shape [65536, 32768] is over the limit of 2,147,483,647 elements, which kernels can index
func.func @main(%x: tensor<65536x32768xi8>) {
  func.return
}

// -----

// CHECK: a texture of 20000 x 1 exceeds the 16384 texels a side that cpu allows
func.func @main() {
  %wide = graph.constant [0.0] : tensor<1x4x1x20000xf32, #device.placement<opencl, "global.texture">>
  func.return
}

// -----

// CHECK: its kernel needs 2 arguments, but cpu allows 1
builtin.module attributes {device.target = #device.target<"cpu", max_arguments = 1>} {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = graph.scan add %x axis 0 : (tensor<4xf32>) -> tensor<4xf32>
    func.return %y : tensor<4xf32>
  }
}
